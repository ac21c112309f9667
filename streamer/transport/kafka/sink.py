"""Predictions and rejected records, to their topics."""

from contextlib import closing
from threading import Lock

from streamer.columns import Texts
from streamer.config.kafka import KafkaSettings
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import new_admin, new_producer
from streamer.transport.kafka.writer import TopicWriter, dead_letter_keys, destinations


class KafkaSink:
    """A prediction's record key is its model key. Either topic may be unset."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        with closing(new_admin(settings)) as admin:
            topics = destinations(admin, [settings.output_topic, settings.dead_letter_topic])
        self._producer = new_producer(settings)
        self._writer = TopicWriter(self._producer, topics)
        self._lock = Lock()  # rejects need not come from the thread that writes predictions

    def write(self, keys: Texts, lines: Texts) -> None:
        self._send(self._settings.output_topic, keys, lines)

    def reject(self, lines: Texts) -> None:
        self._send(self._settings.dead_letter_topic, dead_letter_keys(lines), lines)

    def flush(self) -> None:
        with self._lock:
            self._writer.flush()

    def close(self) -> None:
        """Drop whatever `flush` has not confirmed."""
        internals.abandon(self._producer)

    def _send(self, topic: str | None, keys: Texts, lines: Texts) -> None:
        if topic:
            with self._lock:
                self._writer.write(topic, keys, lines)
                self._writer.send()
