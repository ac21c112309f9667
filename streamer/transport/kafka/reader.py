"""Hold each partition's fetched records, and hand them out merged by timestamp."""

import time
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import LogTruncationError

from streamer.columns import Ints
from streamer.time.partitions import UNSEEN, Backlog
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.internals import Fetched
from streamer.transport.kafka.positions import Position, label, read_up_to, report_gap, within_log
from streamer.transport.kafka.records import END, KEY_START, ORIGIN, Records
from streamer.transport.kafka.topics import TIMEOUT_MS, Topic

BATCH_RECORDS = 32_768
_BATCH_BYTES = 8 << 20
_SMALLEST_SHARE = 2048
_FOR_EVER = 2**63 - 1
# Seconds for which the others wait for a partition that delivers nothing. Now waits for ever.
_PATIENCE = 5.0
_HURRIED_WAIT_MS, _IDLE_WAIT_MS = 5, 2000


class Taken(NamedTuple):
    """Records that were handed out together, with the offsets that they reach."""

    records: Records  # their origins index `partitions`
    partitions: list[TopicPartition]
    offsets: dict[TopicPartition, int]  # the next offset of each partition that moved
    urgent: bool = False

    def offsets_before(self, index: int) -> dict[TopicPartition, int]:
        """Return the offsets to go on from if only the records before this one are used."""
        origins, offsets = self.records.origins[index:], self.records.offsets[index:]
        found, firsts = np.unique(origins, return_index=True)
        partitions = (self.partitions[origin] for origin in found)
        return self.offsets | dict(zip(partitions, offsets[firsts].tolist(), strict=True))


class _Queue:
    """One partition's records that are fetched but not yet handed out."""

    def __init__(self, position: Position, end: int) -> None:
        self.records = Records.none()
        self.times: Ints = self.records.timestamps
        self.taken_to = self.fetched_to = position.offset
        self.topic_identity, self.leader_epoch = position.topic_identity, position.leader_epoch
        self.first_end = self.end = end
        self.heard = time.monotonic()

    @property
    def behind(self) -> bool:
        return self.fetched_to < self.end

    @property
    def offset(self) -> int:
        return int(self.records.offsets[0]) if self.records.size else self.fetched_to

    @property
    def nbytes(self) -> int:
        table = self.records.table
        return int(table[END, -1] - table[KEY_START, 0]) if self.records.size else 0

    def add(self, fetched: Fetched) -> None:
        self.records = Records.join([self.records, fetched.records])
        # A record ranks by the earliest time from it on. That keeps the partition's order, and one
        # timestamp far in the future holds nothing back.
        self.times = np.minimum.accumulate(self.records.timestamps[::-1])[::-1].copy()
        self.fetched_to, self.end = fetched.next_offset, fetched.end
        self.leader_epoch = fetched.leader_epoch
        self.heard = time.monotonic()

    def pop(self, count: int) -> tuple[Records, Ints]:
        popped = self.records.cut(0, count), self.times[:count]
        self.records, self.times = self.records.cut(count), self.times[count:]
        if not self.records.size:
            self.records, self.heard = Records.none(), time.monotonic()
        return popped


class TopicReader:
    """Reads a consumer's partitions. It holds at most about two fetches of each."""

    def __init__(
        self, consumer: KafkaConsumer, urgent_topic: str | None = None, batch_share: float = 1.0
    ) -> None:
        """An urgent topic's records go before all others, in batches of their own."""
        self.paused: frozenset[str] = frozenset()  # labels of partitions whose records wait
        self._consumer = consumer
        self._urgent_topic = urgent_topic
        self._batch_records = int(BATCH_RECORDS * batch_share)
        self._enough = consumer.config["max_partition_fetch_bytes"] // 2 + 1
        self._queues: dict[TopicPartition, _Queue] = {}
        self._held_until: dict[TopicPartition, int] = {}
        self._rest_until = 0.0  # while idle, it polls only when a fetch comes back, or by then

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        """The next offset to be handed out, by partition. Any thread may ask."""
        return {partition: queue.taken_to for partition, queue in self._queues.copy().items()}

    @property
    def ends(self) -> dict[TopicPartition, int]:
        return {partition: queue.end for partition, queue in self._queues.copy().items()}

    def lag(self, ends: Mapping[TopicPartition, int]) -> int:
        """Count offsets up to these ends, or to later ones that fetches have shown."""
        queues = self._queues.copy().items()
        return sum(max(0, max(it.end, ends.get(name, 0)) - it.taken_to) for name, it in queues)

    def is_past(self, ends: Mapping[TopicPartition, int]) -> bool:
        """Whether input has been handed out that is newer than this look at all the ends.

        Any partition may then have records as old that no fetch has shown, as in a failover.
        """
        queues = (it for it in self._queues.items() if it[0].topic != self._urgent_topic)
        return any(it.taken_to > max(it.first_end, ends.get(name, 0)) for name, it in queues)

    def backlog(self, taken: Taken, ends: Mapping[TopicPartition, int], doubt: bool) -> Backlog:
        """Of the records last handed out. In `doubt`, now waits for the next look at the ends."""
        queues = ((name, self._queues[name]) for name in taken.partitions)
        unread = [it.taken_to < max(it.end, ends.get(name, 0)) for name, it in queues]
        names = [*map(label, taken.partitions), UNSEEN]
        return Backlog(names, taken.records.origins, np.array([*unread, doubt], np.bool_))

    def positions(self, offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, Position]:
        """Add to offsets that have been handed out what `resume` will check them by."""
        return {
            name: Position(offsets[name], queue.topic_identity, queue.leader_epoch)
            for name, queue in self._queues.items()
            if name in offsets
        }

    def resume(
        self,
        topics: Mapping[str, Topic],
        positions: Mapping[TopicPartition, Position],
        accept_gaps: bool,
    ) -> None:
        """Start on the consumer's partitions. One with no position is read from its beginning."""
        self.release()
        partitions = sorted(self._consumer.assignment())
        with explained("find where to go on reading"):
            firsts = self._consumer.beginning_offsets(partitions, TIMEOUT_MS)
            ends = self._consumer.end_offsets(partitions, TIMEOUT_MS)
        for name in partitions:
            first, end = Position(firsts[name], topics[name.topic].identity), ends[name]
            position = within_log(name, positions.get(name, first), first, end, accept_gaps)
            self._seek(name, position, end)

    def release(self) -> None:
        self._queues, self._held_until = {}, {}

    def hold_until(self, ends: Mapping[TopicPartition, int]) -> None:
        """Hand out nothing else until the urgent topic has been handed out up to these ends."""
        self._held_until = dict(ends)

    def rewind(self, error: LogTruncationError, accept_gaps: bool) -> dict[TopicPartition, int]:
        """Go back to where the brokers' logs part from what was fetched; return the new offsets."""
        offsets = {}
        for name, divergent in error.divergent_offsets.items():
            queue = self._queues[name]
            offset = queue.taken_to
            if divergent is None or divergent.offset < offset:
                place = f"offset {divergent.offset}" if divergent else "an unknown offset"
                gap = f"the brokers have lost or replaced its records from {place} on"
                report_gap(f"{read_up_to(name, offset)}, but {gap}", accept_gaps)
            offsets[name] = offset = min(offset, divergent.offset) if divergent else offset
            self._held_until.pop(name, None)
            self._seek(name, Position(offset, queue.topic_identity), offset)
        return offsets

    def read(self, timeout: float, most_records: int = _FOR_EVER) -> Taken | None:
        sharing = sum(name.topic != self._urgent_topic for name in self._queues)
        share = max(_SMALLEST_SHARE, self._batch_records // max(1, sharing))
        share = max(1, min(share, BATCH_RECORDS, most_records // max(1, sharing)))
        if any(queue.behind and queue.nbytes < self._enough for queue in self._queues.values()):
            self._fetch(0)
        if taken := self._take(share):
            return taken
        self._fetch(timeout)
        return self._take(share)

    def _seek(self, name: TopicPartition, position: Position, end: int) -> None:
        internals.seek(self._consumer, name, position.offset, position.leader_epoch)
        self._queues[name], self._rest_until = _Queue(position, end), 0.0

    def _fetch(self, timeout: float) -> None:
        resting = time.monotonic() < self._rest_until
        if resting and not internals.await_fetch(self._consumer, timeout):
            return
        # A broker gets one fetch at a time, so a wait for idle partitions holds up the busy ones.
        wait_ms = _IDLE_WAIT_MS if self._rest_until else self._consumer.config["fetch_max_wait_ms"]
        behind = any(queue.behind for queue in self._queues.values())
        internals.set_fetch_wait(self._consumer, _HURRIED_WAIT_MS if behind else wait_ms)
        wanted = {name for name, queue in self._queues.items() if queue.nbytes < self._enough}
        self._consumer.pause(*self._consumer.assignment() - wanted)
        self._consumer.resume(*wanted)
        for partition, fetches in self._consumer.poll(timeout * 1000).items():
            for fetched in fetches:
                self._queues[partition].add(fetched)
        busy = not timeout or behind or any(it.records.size for it in self._queues.values())
        self._rest_until = 0.0 if busy else time.monotonic() + _IDLE_WAIT_MS / 1000

    def _take(self, share: int) -> Taken | None:
        urgent = {it: queue for it, queue in self._queues.items() if it.topic == self._urgent_topic}
        if taken := _merge(urgent, share, _FOR_EVER):
            return taken._replace(urgent=True)
        held = (self._queues[name].taken_to < end for name, end in self._held_until.items())
        if any(held):
            return None
        others = {name: queue for name, queue in self._queues.items() if name not in urgent}
        room = _BATCH_BYTES // max(1, sum(it.records.size > 0 for it in others.values()))
        share = min(
            [share, *(it.records.count_within(room) for it in others.values() if it.nbytes > room)]
        )
        paused = {name for name in others if label(name) in self.paused}
        horizon = _horizon((queue for name, queue in others.items() if name not in paused), share)
        return None if horizon is None else _merge(others, share, horizon, paused)


def _horizon(queues: Iterable[_Queue], share: int) -> int | None:
    """Return the time up to which no partition can have more to come; None to wait."""
    horizon = _FOR_EVER
    for queue in queues:
        if queue.records.size > share or (queue.records.size and queue.behind):
            horizon = min(horizon, int(queue.times[:share][-1]))
        elif queue.behind and time.monotonic() - queue.heard < _PATIENCE:
            return None
    return horizon


def _merge(
    queues: Mapping[TopicPartition, _Queue],
    share: int,
    horizon: int,
    paused: Container[TopicPartition] = (),
) -> Taken | None:
    parts, times, offsets = [], [], {}
    for origin, (partition, queue) in enumerate(queues.items()):
        if queue.records.size and partition not in paused:
            part, ranks = queue.pop(int(queue.times[:share].searchsorted(horizon, "right")))
            part.table[ORIGIN] = origin
            parts.append(part)
            times.append(ranks)
        if queue.offset != queue.taken_to:
            offsets[partition] = queue.taken_to = queue.offset
    if not offsets:
        return None
    records = Records.join(parts)
    if len(parts) > 1:
        records = records.take(np.argsort(np.concatenate(times), kind="stable"))
    return Taken(records, list(queues), offsets)
