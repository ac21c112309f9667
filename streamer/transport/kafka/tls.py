"""One idea of whom to trust, for the brokers, the registry and the token endpoint alike."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from streamer.errors import ConfigError


def trusting(ca_file: str | None, setting: str) -> ssl.SSLContext:
    """Trust this file's authorities, or else the system's.

    From Python 3.13, `create_default_context` refuses private authorities that Java accepts.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        with loading(setting, ca_file):
            context.load_verify_locations(ca_file)
    else:
        context.load_default_certs()
    return context


@contextmanager
def loading(setting: str, path: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise ConfigError(
            f"cannot use {setting}, {path}: it must be PEM, not JKS or PKCS #12, and a key must "
            f"match its certificate and password ({error.reason or error})"
        ) from None
    except OSError as error:
        raise ConfigError(f"cannot read {setting}, {path}: {error.strerror}") from None
