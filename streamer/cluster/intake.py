"""Reading the partitions that the group has given this instance."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeAlias

from kafka import TopicPartition, errors

from streamer.cluster.group import Group
from streamer.cluster.headway import NO_TIMES
from streamer.cluster.ledger import Progress
from streamer.cluster.links import Links
from streamer.codecs.batch import Batch
from streamer.columns import Floats
from streamer.config.kafka import KafkaSettings
from streamer.time.partitions import Backlog
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.reader import Taken, TopicReader
from streamer.transport.kafka.records import Records
from streamer.transport.kafka.topics import Topic, await_topics, end_offsets
from streamer.transport.kafka.watch import TopicWatcher


class Arrival(NamedTuple):
    """Routed blocks, or input with its batches."""

    taken: Taken
    backlog: Backlog | None = None  # only of input
    batches: Iterable[Batch] = ()
    is_decoded: bool = True  # or else its later batches still need the decoder
    times: Floats = NO_TIMES  # of the first batch's records, if a model has windows


Decode: TypeAlias = Callable[[Taken, Backlog], Arrival]


class Intake:
    """Hands out input and routed events, and keeps the positions that the next commit records."""

    def __init__(
        self, settings: KafkaSettings, links: Links, group: Group, batch_share: float
    ) -> None:
        self.offsets: dict[TopicPartition, int] = {}  # as far as has been handled
        self._settings, self._links, self._group = settings, links, group
        self._repartition = links.layout.repartition
        self._reader = TopicReader(group.consumer, self._repartition.name, batch_share)
        self._recorded: dict[TopicPartition, Progress] = {}  # in the ledger, or on the way there
        names = [*settings.topics, *(topic.name for topic in links.layout)]
        self._topics = await_topics(links.admin, names)
        self._watch = TopicWatcher(links.admin, self._topics, self._trim)
        self._input_ends = end_offsets(links.admin, self.find_inputs(), settled=True)
        self._routed_ends: dict[TopicPartition, int] | None = None
        self._thread = ThreadPoolExecutor(1, "input")
        self._coming: Future[Arrival | None] | None = None

    def close(self) -> None:
        self._thread.shutdown()
        self._watch.close()

    @property
    def shards(self) -> list[int]:
        owned = self._group.membership.partitions
        return [number for topic, number in owned if topic == self._repartition.name]

    @property
    def routed_offsets(self) -> dict[int, int]:
        routed = self._repartition.name
        return {shard: at for (topic, shard), at in self.offsets.items() if topic == routed}

    def find_inputs(self) -> list[TopicPartition]:
        """Ask the brokers for the whole cluster's input partitions. Any thread may."""
        topics = self._watch.look_at_topics()
        return [name for topic in self._settings.topics for name in topics[topic].partitions]

    @property
    def topics_changed(self) -> bool:
        return self._watch.topics != self._topics

    @property
    def trouble(self) -> str | None:
        return self._watch.trouble

    @property
    def lag(self) -> int:
        return self._reader.lag(self._watch.ends)

    def release(self) -> None:
        wait([self._coming] if self._coming else [])
        self._coming = None
        self._reader.release()
        self.offsets, self._recorded = {}, {}

    def check_topics(self) -> dict[str, Topic]:
        self._topics = self._watch.look_at_topics()
        self._links.check_layout()
        return self._topics

    def resume(self) -> None:
        """Go on from the ledger's positions. The partitions' former owners must have finished."""
        ledger = self._links.ledger
        self._recorded = ledger.progress.copy()
        self._reader.resume(self._topics, ledger.positions(), self._settings.accept_gaps)
        self.offsets = self._reader.offsets
        # Or a key's new events would overtake its routed ones.
        if self._settings.partitioned_by_key is not False:
            routed = [name for name in self.offsets if name.topic == self._repartition.name]
            self._reader.hold_until(end_offsets(self._links.admin, routed, settled=False))

    def read(
        self, timeout: float, most_records: int, paused: frozenset[str], decode: Decode
    ) -> Arrival | None:
        """Return what has been read ahead, if anything was asked for."""
        coming, self._coming = self._coming, None
        return coming.result() if coming else self._read(timeout, most_records, paused, decode)

    def read_ahead(
        self, timeout: float, most_records: int, paused: frozenset[str], decode: Decode
    ) -> None:
        """Do the next `read` on another thread. `offsets` move only as records are handled."""
        self._coming = self._thread.submit(self._read, timeout, most_records, paused, decode)

    def _read(
        self, timeout: float, most_records: int, paused: frozenset[str], decode: Decode
    ) -> Arrival | None:
        self._reader.paused = paused
        with explained("read from Kafka"):
            try:
                taken = self._reader.read(timeout, most_records)
            except errors.LogTruncationError as error:
                if self._watch.look_at_topics() != self._topics:
                    raise
                offsets = self._reader.rewind(error, self._settings.accept_gaps)
                taken = Taken(Records.none(), [], offsets, urgent=True)
        if not taken or taken.urgent:
            return taken and Arrival(taken)
        ends = self._watch.ends
        if doubt := self._reader.is_past(ends) or self.topics_changed:
            self._watch.hurry()
        return decode(taken, self._reader.backlog(taken, ends, doubt))

    def collect(
        self, with_times: Callable[[TopicPartition, Progress], Progress]
    ) -> tuple[dict[TopicPartition, Progress], dict[TopicPartition, Progress]]:
        """Return the progress that the next commit must record, and that of all our partitions."""
        moved = {}
        for name, position in self._reader.positions(self.offsets).items():
            old = self._recorded.get(name)
            if not old or old.position != position:
                new = old._replace(position=position) if old else Progress(position)
                moved[name] = with_times(name, new._replace(serial=new.serial + 1))
        self._recorded |= moved
        return moved, {name: self._recorded[name] for name in self.offsets}

    def committed(self, owned: Mapping[TopicPartition, Progress]) -> None:
        routed = (name for name in owned if name.topic == self._repartition.name)
        self._watch.publish({name: owned[name].position.offset for name in routed})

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
