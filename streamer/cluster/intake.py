"""Reading the partitions that the group has given this instance."""

from collections.abc import Mapping

from kafka import TopicPartition, errors

from streamer.cluster.group import Group
from streamer.cluster.links import Links
from streamer.config.kafka import KafkaSettings
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.positions import Position
from streamer.transport.kafka.reader import Reader, Taken
from streamer.transport.kafka.topics import await_topics, end_offsets
from streamer.transport.kafka.watch import Watch


class Intake:
    def __init__(self, settings: KafkaSettings, links: Links, group: Group) -> None:
        self.offsets: dict[TopicPartition, int] = {}  # as far as has been handled
        self._settings, self._links, self._group = settings, links, group
        self._repartition = links.layout.repartition
        self._reader = Reader(group.consumer, urgent_topic=self._repartition.name)
        self._recorded: dict[TopicPartition, Position] = {}  # in the ledger, or on the way there
        names = [*settings.topics, *(topic.name for topic in links.layout)]
        self._topics = await_topics(links.admin, names)
        self._watch = Watch(links.admin, self._topics, self._trim)
        inputs = [name for topic in settings.topics for name in self._topics[topic].partitions]
        self._input_ends = end_offsets(links.admin, inputs, settled=True)
        self._routed_ends: dict[TopicPartition, int] | None = None

    def close(self) -> None:
        self._watch.close()

    @property
    def shards(self) -> list[int]:
        return [n for topic, n in self._group.partitions if topic == self._repartition.name]

    @property
    def topics_changed(self) -> bool:
        return self._watch.topics != self._topics

    def progress(self) -> dict[str, float]:
        return {"lag": self._reader.lag(self._watch.ends)}

    def release(self) -> None:
        self._reader.release()
        self.offsets, self._recorded = {}, {}

    def check_topics(self) -> None:
        self._topics = self._watch.look_at_topics()
        self._links.check_layout()

    def resume(self) -> None:
        """Go on from the ledger's positions. The partitions' former owners must have finished."""
        self._links.ledger.refresh()
        self._recorded = self._links.ledger.positions()
        self._reader.resume(self._topics, self._recorded, self._settings.accept_gaps)
        self.offsets = self._reader.offsets
        if self._settings.partitioned_by_key:  # or a key's new events overtake its routed ones
            routed = [name for name in self.offsets if name.topic == self._repartition.name]
            self._reader.hold_until(end_offsets(self._links.admin, routed, settled=False))

    def read(self, timeout: float) -> Taken | None:
        with explained("read from Kafka"):
            try:
                return self._reader.read(timeout)
            except errors.LogTruncationError as error:
                if self._watch.look_at_topics() != self._topics:
                    raise
                self.offsets |= self._reader.rewind(error, self._settings.accept_gaps)
                return None

    def collect_moved(self) -> dict[TopicPartition, Position]:
        """Return the positions that the next commit must record."""
        now = self._reader.positions(self.offsets)
        moved = {name: to for name, to in now.items() if self._recorded.get(name) != to}
        self._recorded = now
        return moved

    def committed(self, offsets: Mapping[TopicPartition, int]) -> None:
        routed = {name: at for name, at in offsets.items() if name.topic == self._repartition.name}
        self._watch.publish(routed)

    def cluster_is_at_end(self) -> bool:
        """Whether all instances together have committed the input as it was at our start."""
        if any(at < self._input_ends.get(name, 0) for name, at in self.offsets.items()):
            return False
        self._links.ledger.refresh()
        if not self._links.ledger.has_reached(self._input_ends):
            return False
        if self._routed_ends is None:
            routed = self._repartition.partitions
            self._routed_ends = end_offsets(self._links.admin, routed, settled=False)
        return self._links.ledger.has_reached(self._routed_ends)

    def _trim(self, offsets: Mapping[TopicPartition, int]) -> str | None:
        """The repartition topic has no time limit, so that an outage loses nothing."""
        try:
            self._links.admin.delete_records(dict(offsets))
        except errors.BrokerResponseError as error:
            # The errors of several partitions come as one, which has their names in its text.
            if errors.TopicAuthorizationFailedError.__name__ not in f"{error!r}{error}":
                raise
            return f"topic {self._repartition.name!r} will grow until streamer may delete from it"
        return None
