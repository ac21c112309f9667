"""A single instance's checkpoint, as the first state of a cluster."""

import logging
from pathlib import Path

import numpy as np

from streamer.cluster.changelog import Change, write_change
from streamer.cluster.layout import Layout
from streamer.cluster.transactions import Transactions
from streamer.columns import Texts
from streamer.engine.snapshots import Totals
from streamer.state.rows import Rows
from streamer.store.recovery import take_over
from streamer.transport.kafka.encode import group, partitions_of
from streamer.transport.kafka.source import stored_positions

log = logging.getLogger(__name__)

_BYTES_PER_SECOND = 1 << 20  # a cautious guess; after a time-out, provisioning allows more


class Seed:
    """Writes a checkpoint's rows to a new changelog, each to its key's shard."""

    def __init__(self, path: Path) -> None:
        self._writer = take_over(path)  # so that no daemon goes on learning into it
        self._reader = reader = self._writer.reader
        stored = filter(None, map(reader.definition, reader.model_names()))
        self.definitions = {definition.name: definition for definition in stored}
        self.positions = stored_positions(reader.positions())
        self.seconds = path.stat().st_size / _BYTES_PER_SECOND

    def close(self) -> None:
        self._writer.close()

    def write(self, transactions: Transactions, layout: Layout) -> None:
        for model in self.definitions:
            if whole := self._reader.totals(model).get(0):
                self._write_model(transactions, layout, model, whole)

    def _write_model(
        self, transactions: Transactions, layout: Layout, model: str, whole: Totals
    ) -> None:
        topic, counts = layout.changelog.name, np.zeros(layout.shards)
        for keys, rows in self._reader.scan(model, 0):
            for shard, which in group(partitions_of(keys, layout.shards), layout.shards):
                change = Change(
                    self.definitions[model], shard, keys.take(which), rows.take(which), None
                )
                write_change(transactions, topic, change)
                counts[shard] += len(which)
        # Each shard starts from the whole pooled prior and now; one carries the tally.
        for shard, count in enumerate(counts):
            totals = whole._replace(key_count=int(count), tally=whole.tally * (shard == 0))
            change = Change(self.definitions[model], shard, Texts.of([]), Rows.empty(), totals)
            write_change(transactions, topic, change)
        log.info(
            "seeding %s with %s keys from %s", model, f"{counts.sum():,.0f}", self._reader.path
        )
