"""Bearer tokens for SASL OAUTHBEARER."""

import logging
import re
import time
from pathlib import Path
from threading import Lock
from urllib.parse import quote_plus, urlencode

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamer.config.kafka import OAuthSettings
from streamer.errors import StreamerError
from streamer.transport.kafka.tls import trusting
from streamer.transport.kafka.web import WebError, fetch_json

log = logging.getLogger(__name__)

_BEARER = re.compile(r"[\w.~+/-]+=*", re.ASCII)  # RFC 6750's b64token
_RETRY_SECONDS = 1.0  # every connection that fails asks again, and the endpoint is not ours


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 0  # with no stated life, it serves only the logins of this moment


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Reads a token file at each login, or uses the client credentials grant (RFC 6749, 4.4).

    A granted token is renewed at half its life, and serves on while the endpoint is down.
    """

    def __init__(self, settings: OAuthSettings) -> None:
        self._settings = settings
        self._tls = trusting(settings.ca_file, "kafka.oauth.ca_file")
        self._lock = Lock()  # each client logs in from a thread of its own
        self._token, self._renew_at = "", 0.0

    def require_first(self) -> None:
        """Fail with the cause, where `token` could only fail the connection."""
        with self._lock:
            if not self._token:
                self._renew()

    def token(self) -> str:
        with self._lock:
            try:
                if time.time() >= self._renew_at:
                    self._renew()
            except StreamerError as error:
                log.warning("%s; using the last token", str(error).splitlines()[0])
                self._renew_at = time.time() + _RETRY_SECONDS
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def _renew(self) -> None:
        if self._settings.token_file:
            self._token = self._read(self._settings.token_file)
        else:
            self._token, life = self._request()
            self._renew_at = time.time() + max(life / 2, _RETRY_SECONDS)

    def _read(self, path: str) -> str:
        try:
            token = Path(path).read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise StreamerError(
                f"cannot read kafka.oauth.token_file, {path}: {error.strerror}"
            ) from None
        if not _BEARER.fullmatch(token):
            raise StreamerError(f"kafka.oauth.token_file, {path}, must hold a token and no more")
        return token

    def _request(self) -> tuple[str, float]:
        settings = self._settings
        asked = {"scope": settings.scope, "audience": settings.audience}
        form = {"grant_type": "client_credentials"} | {k: v for k, v in asked.items() if v}
        login = f"{quote_plus(settings.client_id)}:{quote_plus(settings.client_secret)}"
        try:
            answer = fetch_json(str(settings.token_url), self._tls, login, urlencode(form).encode())
            grant = msgspec.convert(answer, _Grant, strict=False)
        except WebError as error:
            # Only the code: a description may quote what was sent.
            code = re.fullmatch(r"[a-z_]{1,40}", str(error.answer.get("error", "")))
            trouble = f"{error} ({code[0]})" if code else str(error)
        except msgspec.ValidationError:
            trouble = "its answer has no access_token"
        else:
            return grant.access_token, grant.expires_in
        raise StreamerError(
            f"cannot get a token from {settings.token_url}: {trouble}\n"
            "check the settings in kafka.oauth"
        )
