"""Ask a web service beside the brokers for JSON."""

import base64
import json
import ssl
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

_TIMEOUT = 10.0


class WebError(Exception):
    """Its text is safe to log. `answer` is the service's own, and may not be."""

    def __init__(self, text: str, passing: bool, answer: object = None) -> None:
        super().__init__(text)
        self.passing = passing  # whether to try again
        self.answer: dict[str, Any] = answer if isinstance(answer, dict) else {}


def fetch_json(url: str, tls: ssl.SSLContext, login: str | None, form: bytes | None = None) -> Any:
    """`login` is NAME:PASSWORD, which does not follow a redirect."""
    request = Request(url, form)
    if login is not None:
        basic = base64.b64encode(login.encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
    try:
        with urlopen(request, timeout=_TIMEOUT, context=tls) as response:
            return json.load(response)
    except HTTPError as error:
        answer = None
        with error, suppress(OSError, HTTPException, ValueError):
            answer = json.load(error)
        passing = error.code >= 500 or error.code in (408, 429)
        raise WebError(f"it answers {error.code}", passing, answer) from None
    except (OSError, HTTPException) as error:
        raise WebError(str(getattr(error, "reason", None) or error), passing=True) from None
    except ValueError:
        raise WebError("its answer is not JSON", passing=True) from None
