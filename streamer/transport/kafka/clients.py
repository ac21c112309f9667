"""Make kafka-python's clients from the settings, and put its failures into words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError, StreamerError, suggest
from streamer.transport.kafka import internals, patches
from streamer.transport.kafka.login import credentials_to_check, login_options

_MIB = 1 << 20
_DEFAULTS = {
    "client_id": "streamer",
    "bootstrap_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1000,
    "retry_backoff_ms": 20,
    "metadata_max_age_ms": 10_000,  # so that a topic's new partitions are soon written to
    "fetch_max_wait_ms": 250,
    "fetch_max_bytes": 7 * _MIB,  # a buffer for this or the next fits a block of cli/allocator.py
    "max_request_size": 7 * _MIB,
    "delivery_timeout_ms": 300_000,
}
# The guarantees rest on these, so `client` may not set them.
_FIXED = {
    "acks": -1,
    "allow_auto_create_topics": False,
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "enable_idempotence": True,
    "group_id": None,
    "isolation_level": "read_committed",
    "key_deserializer": None,
    "key_serializer": None,
    "metrics_enabled": False,
    "sasl_oauth_token_provider": None,
    "ssl_context": None,
    "transactional_id": None,
    "value_deserializer": None,
    "value_serializer": None,
}
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_RIGHTS = {
    errors.TopicAuthorizationFailedError: "that right on the topic",
    errors.GroupAuthorizationFailedError: "Read on the group",
    errors.TransactionalIdAuthorizationFailedError: (
        "Write on the transactional ids that begin with the changelog topic's name"
    ),
    errors.ClusterAuthorizationFailedError: "IdempotentWrite on the cluster",
}
_KNOWN: dict[str, Any] = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
)


# The library's log has passwords and records in it, and a line for each retry.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class KafkaTroubleError(StreamerError):
    """A failure that may pass."""


def new_admin(settings: KafkaSettings) -> KafkaAdminClient:
    admin = _connect(KafkaAdminClient, settings)
    patches.mend_admin(admin)
    return admin


def new_consumer(settings: KafkaSettings, partitions: int, **options: Any) -> KafkaConsumer:
    """The more partitions it may read, the less it fetches of each at a time."""
    share = {"max_partition_fetch_bytes": max(_MIB // 16, min(2 * _MIB, 32 * _MIB // partitions))}
    consumer = _connect(KafkaConsumer, settings, **share | options)
    internals.fetch_whole_batches(consumer)
    patches.mend_consumer(consumer)
    return consumer


def new_producer(settings: KafkaSettings, **options: Any) -> KafkaProducer:
    producer = _connect(KafkaProducer, settings, **options)
    patches.mend_producer(producer)
    return producer


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return the user's `client` settings, checked and of the types that the library wants."""
    options = {name: _convert(name, value) for name, value in settings.client.items()}
    protocol = options.get("security_protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise ConfigError(
            f"kafka.client.security_protocol is unknown; {suggest(str(protocol), _PROTOCOLS)}"
        )
    for prefix, part in (("ssl_", "SSL"), ("sasl_", "SASL")):
        if part not in protocol and any(name.startswith(prefix) for name in options):
            raise ConfigError(
                f"kafka.client has {prefix}* settings, which security_protocol {protocol} ignores"
            )
    return options


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn the library's errors into ours. The original stays as the cause."""
    try:
        yield
    except errors.AuthorizationError as error:
        right = _RIGHTS.get(type(error), "that right")
        raise StreamerError(f"cannot {doing}: {error}; grant this Kafka user {right}") from error
    except errors.FencedInstanceIdError as error:
        raise StreamerError(
            "another instance has this group_instance_id; give each its own"
        ) from error
    except errors.KafkaError as error:
        raise KafkaTroubleError(f"cannot {doing}: {error}") from error


def _connect(kind: Any, settings: KafkaSettings, **options: Any) -> Any:
    internals.check_version()
    chosen: dict[str, Any] = _DEFAULTS | _FIXED | options | client_options(settings)
    chosen |= login_options(chosen, settings.oauth)
    if chosen["group_id"] is None:
        chosen.pop("group_instance_id", None)
    known = {name: value for name, value in chosen.items() if name in kind.DEFAULT_CONFIG}
    servers = ", ".join(settings.bootstrap_servers)
    failures: list[Exception] = []
    known["kafka_client"] = partial(internals.network_client, failures)
    try:
        return kind(bootstrap_servers=settings.bootstrap_servers, **known)
    except (errors.KafkaConfigurationError, ValueError, TypeError, AssertionError) as error:
        raise ConfigError(f"kafka.client: {error}") from None
    except errors.SaslAuthenticationFailedError as error:
        reason = error.args[0].removeprefix(f"{type(error).__name__}: ")
        raise StreamerError(
            f"Kafka at {servers} refused the login: {reason}\n"
            f"check {credentials_to_check(chosen['sasl_mechanism'])}"
        ) from None
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        raise ConfigError(
            f"Kafka at {servers} does not offer {chosen['sasl_mechanism']} on that port; "
            "check the port, and sasl_mechanism in kafka.client"
        ) from None
    except errors.KafkaError as error:
        raise KafkaTroubleError(
            f"cannot reach Kafka at {servers}: {failures[-1] if failures else error}\n"
            "check the address, and security_protocol and its settings in kafka.client"
        ) from error


def _convert(name: str, value: Any) -> Any:
    if name in _FIXED or name in (
        "bootstrap_servers",
        "kafka_client",
        "partition_assignment_strategy",
    ):
        raise ConfigError(f"kafka.client.{name} is set by streamer itself; remove it")
    if name not in _KNOWN:
        raise ConfigError(f"kafka.client.{name} is unknown; {suggest(name, _KNOWN)}")
    kind: type
    if isinstance(_KNOWN[name], bool):
        kind, wanted = bool, "true or false"
    elif isinstance(_KNOWN[name], int | float) or name.endswith("_bytes"):
        kind, wanted = int, "a whole number"
    elif name.startswith(("sasl_", "ssl_")) and value is not None:
        kind, wanted = str, "text; put it in quotes"
    else:
        return value
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise ConfigError(f"kafka.client.{name} must be {wanted}") from None
