"""A transactional producer that is good until its first failure."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from streamer.cluster.group import Membership
from streamer.columns import Ints, Texts
from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import (
    KafkaTroubleError,
    client_options,
    explained,
    new_producer,
)
from streamer.transport.kafka.writer import Destination, TopicWriter

_TIMEOUT_MS = 15_000  # for which a dead instance's transaction holds its readers up
_LONGEST_TIMEOUT = 900.0  # seconds; what brokers allow by default
_GRACE_MS = 30_000  # for the brokers to answer, once they have had to decide
_SETTING = "transaction_timeout_ms"


class Receipt(NamedTuple):
    """What a committed transaction wrote, and how long that took."""

    ends: dict[TopicPartition, int]  # after the last record written to each partition
    size: int  # in bytes
    seconds: float


class TimedOutError(KafkaTroubleError):
    """A transaction took so long that the brokers aborted it."""


def transaction_timeout(settings: KafkaSettings) -> float:
    timeout = int(client_options(settings).get(_SETTING, _TIMEOUT_MS)) / 1000
    if timeout <= settings.commit_seconds:
        raise ConfigError(
            f"kafka.client.{_SETTING} would end every transaction before its commit; "
            f"make it well over commit_every ({settings.commit_seconds:g} s)"
        )
    return timeout


class Transactions:
    """Making one ends, by abort or by completion, the last transaction under the same name.

    After a failure kafka-python can leak the failed transaction's offsets into the next, so there
    is no abort here: close this, and make another.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        name: str,
        topics: Mapping[str, Destination],
        timeout: float = 0.0,
    ) -> None:
        """Each may last for `timeout` seconds, if that is longer than the settings say."""
        self._timeout = max(transaction_timeout(settings), min(timeout, _LONGEST_TIMEOUT))
        client = settings.client | {_SETTING: int(self._timeout * 1000)}
        self._patience_ms = int(self._timeout * 1000) + _GRACE_MS
        self._producer = new_producer(
            msgspec.structs.replace(settings, client=client),
            transactional_id=name,
            delivery_timeout_ms=self._patience_ms + _GRACE_MS,
            max_block_ms=_GRACE_MS,
        )
        self._began: float | None = None
        try:
            self._writer = TopicWriter(self._producer, topics)
            with explained("start transactions"):
                self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        internals.abandon(self._producer)

    def guard(self, floors: Mapping[TopicPartition, int]) -> None:
        """Fail any write that lands below these offsets, or below an earlier write."""
        self._writer.floors = dict(floors)

    def write(self, topic: str, keys: Texts, values: Texts, partitions: Ints | None = None) -> None:
        with self._open():
            self._writer.write(topic, keys, values, partitions)

    def send(self) -> None:
        if self._began is not None:
            with self._open():
                self._writer.send()

    def flush(self) -> dict[TopicPartition, int]:
        """Return the offset after this transaction's last record in each partition."""
        with self._open():
            self._writer.flush()
        return dict(self._writer.ends)

    def commit(
        self,
        offsets: Mapping[TopicPartition, OffsetAndMetadata] | None = None,
        member: Membership | None = None,
    ) -> Receipt:
        """Kafka takes the offsets, and so the transaction, only from the group's generation."""
        offsets = offsets or {}
        if member and not (offsets and sorted(offsets) == member.partitions):
            raise KafkaTroubleError("cannot commit: these partitions are not this instance's")
        ends, writer = self.flush(), self._writer
        with self._open() as began, explained("commit"):
            generation = member.generation if member else None
            internals.commit(self._producer, offsets, generation, self._patience_ms)
        receipt = Receipt(ends, writer.written_bytes, time.monotonic() - began)
        self._began, writer.ends, writer.written_bytes = None, {}, 0
        return receipt

    @contextmanager
    def _open(self) -> Iterator[float]:
        if self._began is None:
            with explained("begin a transaction"):
                self._producer.begin_transaction()
            self._began = time.monotonic()
        try:
            yield self._began
        except KafkaTroubleError as trouble:
            if (age := time.monotonic() - self._began) < self._timeout:
                raise
            raise TimedOutError(
                f"a transaction of {self._writer.written_bytes:,} bytes timed out after "
                f"{age:.0f} s, as under a quota or a failing broker"
            ) from trouble
