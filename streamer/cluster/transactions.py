"""A transactional producer that is good until its first failure."""

from collections.abc import Mapping
from typing import Any

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from streamer.columns import Ints, Texts
from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError
from streamer.forecast.settings import seconds
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import client_options, explained, new_producer
from streamer.transport.kafka.writer import Destination, Writer

_TIMEOUT_MS = 15_000  # for which a dead instance's transaction holds its readers up
_SETTING = "transaction_timeout_ms"


def refuse_short_timeout(settings: KafkaSettings) -> None:
    if _timeout_ms(settings) <= seconds(settings.commit_every) * 1000:
        raise ConfigError(
            f"kafka.client.{_SETTING} would end every transaction before its commit; "
            f"make it well over commit_every ({settings.commit_every})"
        )


def with_time_for(settings: KafkaSettings, work: float) -> KafkaSettings:
    """Return settings whose transactions can last for these seconds of work."""
    timeout = max(_timeout_ms(settings), _TIMEOUT_MS + int(work * 1000))
    return msgspec.structs.replace(settings, client=settings.client | {_SETTING: timeout})


def _timeout_ms(settings: KafkaSettings) -> int:
    return int(client_options(settings).get(_SETTING, _TIMEOUT_MS))


class Transactions:
    """Making one ends, by abort or by completion, the last transaction under the same name.

    After a failure kafka-python can leak the failed transaction's offsets into the next, so there
    is no abort here: close this, and make another.
    """

    def __init__(
        self, settings: KafkaSettings, name: str, topics: Mapping[str, Destination]
    ) -> None:
        self._producer = new_producer(
            settings,
            transactional_id=name,
            transaction_timeout_ms=_TIMEOUT_MS,
            delivery_timeout_ms=60_000,
            max_block_ms=30_000,
        )
        self._open = False
        try:
            self._writer = Writer(self._producer, topics)
            with explained("start transactions"):
                self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        internals.abandon(self._producer)

    def write(self, topic: str, keys: Texts, values: Texts, partitions: Ints | None = None) -> None:
        self._begin()
        self._writer.write(topic, keys, values, partitions)

    def send(self) -> None:
        self._writer.send()

    def commit(
        self, offsets: Mapping[TopicPartition, int], membership: Any = None
    ) -> dict[TopicPartition, int]:
        """Return the offset after the last record written to each partition.

        Kafka takes the offsets, and so the transaction, only from a current member of the group.
        """
        assert offsets or membership is None, "without offsets nothing fences a member"
        self._begin()
        self._writer.flush()
        commits = {name: OffsetAndMetadata(offset, "", -1) for name, offset in offsets.items()}
        with explained("commit"):
            internals.commit(self._producer, commits, membership, timeout_ms=30_000)
        self._open = False
        ends, self._writer.ends = self._writer.ends, {}
        return ends

    def _begin(self) -> None:
        if not self._open:
            with explained("begin a transaction"):
                self._producer.begin_transaction()
            self._open = True
