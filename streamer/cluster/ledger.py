"""What instances must agree on, in a compacted topic of one partition. Values are JSON:

    cluster                     {format, group_id, id, seeded, shards, topics}
    model:NAME                  the model's definition
    position:TOPIC:PARTITION    [next offset, topic id, leader epoch]

Positions are committed to the consumer group as well, but a group's offsets can expire or be
reset by anyone, and then they no longer match the state.
"""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from kafka import TopicPartition

from streamer.cluster.layout import Layout
from streamer.cluster.tail import Tail
from streamer.cluster.transactions import Transactions
from streamer.columns import Texts
from streamer.config.models import Definition
from streamer.errors import ConfigError, StreamerError
from streamer.store.database import FORMAT_VERSION
from streamer.transport.kafka.positions import Position


class Ledger:
    def __init__(self, layout: Layout, tail: Tail) -> None:
        self._layout = layout
        self._tail = tail
        self._offset = 0
        self._entries: dict[bytes, bytes] = {}

    def refresh(self, settled: bool = False) -> None:
        """Take in all that has been written, and unless `settled`, outwait open transactions."""
        for _, fetched in self._tail.read({0: self._offset}, self._tail.ends([0], settled=settled)):
            records = fetched.records
            self._entries.update(
                zip(records.keys.to_bytes(), records.values.to_bytes(), strict=True)
            )
            self._offset = fetched.next_offset
        if self.founded:
            self._check()

    @property
    def founded(self) -> bool:
        return b"cluster" in self._entries

    @property
    def group_id(self) -> str:
        return str(json.loads(self._entries[b"cluster"])["group_id"])

    @property
    def seeded(self) -> bool:
        return bool(json.loads(self._entries[b"cluster"])["seeded"])

    @property
    def cluster_id(self) -> str:
        """Tells clusters apart even where topics have no ids. Format 1 has only theirs."""
        if not self.founded:
            return str(uuid.uuid4())
        facts = json.loads(self._entries[b"cluster"])
        return str(facts.get("id", facts["topics"]))

    def has_reached(self, ends: Mapping[TopicPartition, int]) -> bool:
        positions = self.positions()
        return all(name in positions and positions[name].offset >= ends[name] for name in ends)

    def definitions(self) -> dict[str, Definition]:
        return {name: Definition.from_json(name, text) for name, text in self._kind("model")}

    def positions(self) -> dict[TopicPartition, Position]:
        places = ((name.split(":"), json.loads(text)) for name, text in self._kind("position"))
        return {TopicPartition(topic, int(n)): Position(*value) for (topic, n), value in places}

    def found(self, transactions: Transactions, group_id: str, seeded: bool) -> None:
        facts = {"format": FORMAT_VERSION, "group_id": group_id, "seeded": seeded}
        facts["id"] = str(uuid.uuid4())
        self._write(transactions, {"cluster": json.dumps(facts | self._topic_facts())})

    def define(self, transactions: Transactions, definitions: Iterable[Definition]) -> None:
        self._write(transactions, {f"model:{it.name}": it.to_json() for it in definitions})

    def move(
        self, transactions: Transactions, positions: Mapping[TopicPartition, Position]
    ) -> None:
        entries = {f"position:{t}:{n}": json.dumps(to) for (t, n), to in positions.items()}
        self._write(transactions, entries)

    def _write(self, transactions: Transactions, entries: Mapping[str, str]) -> None:
        transactions.write(self._layout.ledger.name, Texts.of(entries), Texts.of(entries.values()))

    def _kind(self, kind: str) -> list[tuple[str, bytes]]:
        names = ((key.decode().partition(":"), text) for key, text in self._entries.items())
        return [(name, text) for (prefix, _, name), text in names if prefix == kind]

    def _topic_facts(self) -> dict[str, Any]:
        return {"shards": self._layout.shards, "topics": self._layout.identity}

    def _check(self) -> None:
        facts, layout = json.loads(self._entries[b"cluster"]), self._layout
        if facts["format"] > FORMAT_VERSION:
            raise StreamerError(
                f"topic {layout.changelog.name!r} has format {facts['format']}, and this streamer "
                f"reads up to {FORMAT_VERSION}; upgrade streamer"
            )
        if facts["shards"] != layout.shards or layout.made_again(facts["topics"]):
            raise ConfigError(
                f"topic {layout.changelog.name!r} or {layout.repartition.name!r} was resized, or "
                "deleted and made again, so the cluster's state is not whole\nto start anew, "
                f"choose another changelog_topic, or delete both and {layout.ledger.name!r}"
            )
