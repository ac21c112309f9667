"""What TLS and each SASL mechanism need, checked before the first connection.

kafka-python finds a lack only while it connects, and then reports a broker that does not answer.
"""

import ssl
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kafka.net.sasl import SASL_MECHANISMS

from streamer.config.kafka import OAuthSettings
from streamer.errors import ConfigError, StreamerError, suggest
from streamer.transport.kafka.oauth import Tokens
from streamer.transport.kafka.tls import loading, trusting

_PASSWORD_LOGIN = ("sasl_plain_username", "sasl_plain_password")
_PACKAGES = {"AWS_MSK_IAM": ("botocore", "'streamer[msk]'"), "GSSAPI": ("gssapi", "gssapi")}
_CREDENTIALS = {
    "OAUTHBEARER": "kafka.oauth, and the issuer, audience and scope that the brokers expect",
    "AWS_MSK_IAM": "the AWS region, and that the role may kafka-cluster:Connect",
    "GSSAPI": "the Kerberos ticket, and sasl_kerberos_service_name in kafka.client",
}
_shared_tokens = cache(Tokens)  # all of a process's clients use one token


def lacking_for_login(options: Mapping[str, Any], oauth: OAuthSettings | None) -> str | None:
    """Say what the `client` options still need for their security protocol."""
    protocol, mechanism = options.get("security_protocol", ""), options.get("sasl_mechanism") or ""
    if protocol.startswith("SASL") and mechanism not in SASL_MECHANISMS:
        return f"{protocol} needs a sasl_mechanism; {suggest(mechanism, SASL_MECHANISMS)}"
    if mechanism.startswith(("PLAIN", "SCRAM")) and not all(map(options.get, _PASSWORD_LOGIN)):
        return f"{mechanism} needs {' and '.join(_PASSWORD_LOGIN)} in kafka.client"
    if (mechanism == "OAUTHBEARER") != (oauth is not None):
        return "kafka.oauth and `sasl_mechanism: OAUTHBEARER` in kafka.client need each other"
    if mechanism == "AWS_MSK_IAM" and protocol != "SASL_SSL":
        return "AWS_MSK_IAM needs `security_protocol: SASL_SSL` in kafka.client"
    if mechanism in _PACKAGES and not find_spec(_PACKAGES[mechanism][0]):
        return f"{mechanism} needs another package; pip install {_PACKAGES[mechanism][1]}"
    return None


def login_options(options: Mapping[str, Any], oauth: OAuthSettings | None) -> dict[str, Any]:
    """Return the objects that the library needs, which YAML cannot give."""
    if lacking := lacking_for_login(options, oauth):
        raise ConfigError(lacking)
    made: dict[str, Any] = {}
    if options.get("security_protocol", "").endswith("SSL"):
        made["ssl_context"] = _tls_context(options)
    if oauth:
        made["sasl_oauth_token_provider"] = tokens = _shared_tokens(oauth)
        tokens.require_first()
    if options.get("sasl_mechanism") == "AWS_MSK_IAM":
        _require_aws_credentials()
    return made


def credentials_to_check(mechanism: str) -> str:
    return _CREDENTIALS.get(mechanism, f"{' and '.join(_PASSWORD_LOGIN)} in kafka.client")


def _tls_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    context = trusting(options.get("ssl_cafile"), "kafka.client.ssl_cafile")
    context.check_hostname = options.get("ssl_check_hostname", True)
    if key := options.get("ssl_keyfile"):
        with loading("kafka.client.ssl_keyfile", key):
            Path(key).open("rb").close()
    if certificate := options.get("ssl_certfile"):
        with loading("kafka.client.ssl_certfile", certificate):
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, options.get("ssl_password") or "")
    if revoked := options.get("ssl_crlfile"):
        with loading("kafka.client.ssl_crlfile", revoked):
            context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    return context


def _require_aws_credentials() -> None:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise ConfigError("AWS_MSK_IAM needs the cluster's region; set AWS_DEFAULT_REGION")
        if (credentials := session.get_credentials()) is None:
            raise StreamerError(
                "AWS_MSK_IAM finds no AWS credentials in the environment, a profile or a role"
            )
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise StreamerError(f"AWS_MSK_IAM cannot get AWS credentials: {error}") from None
