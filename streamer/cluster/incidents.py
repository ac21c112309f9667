"""A shard's incidents, as its owner keeps them in the changelog."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from streamer.cluster.changelog import IncidentRecords
from streamer.detect.incidents import MOST_RESOLVED, Incident, IncidentChanges, Ledger
from streamer.engine.model import ShardedModel
from streamer.store.reader import CheckpointReader

_OUTDATED = """id IN (SELECT id FROM (
    SELECT id, _written, row_number() OVER (PARTITION BY _shard ORDER BY _written DESC) AS place
    FROM incident_log WHERE model = ? AND _unfinished = 0) WHERE _written < ? OR place > ?)"""


class IncidentKeeper:
    """Erases incidents by tombstones, so that the changelog and every copy of it lose them too.

    It also knows which news Kafka has committed, since only that may be told to a person.
    """

    def __init__(self, reader: CheckpointReader) -> None:
        self.stoppages: dict[str, int] = {}  # committed revisions of those with no key, by id
        self._reader = reader
        self._erased: defaultdict[tuple[str, int], IncidentRecords] = defaultdict(dict)
        self._untold: defaultdict[int, dict[str, int]] = defaultdict(dict)  # revisions, by id

    def open(self, model: ShardedModel, shard: int) -> None:
        """Give a new shard's ledger what the local file has for it."""
        ledger = model.shards[shard].ledger
        stored = self._select(model, shard, "_unfinished = 1")[::-1]
        ledger.install(stored)
        self.committed(
            shard, {it.id: it for it in stored + self._select(model, shard, "key IS NULL")}
        )

    def release(self, shard: int) -> None:
        self._untold.pop(shard, None)
        for place in [it for it in self._erased if it[1] == shard]:
            del self._erased[place]

    def forget(self, model: ShardedModel, shard: int, keys: Iterable[str]) -> None:
        """The local file must have all that has been learned."""
        for key in keys:
            self._erase(model, shard, self._select(model, shard, "key = ?", key))

    def prune(self, model: ShardedModel) -> None:
        """Erase what is older than `keep_incidents`, or past a shard's share of the records."""
        oldest = time.time() - model.definition.paging.keep
        values = [model.name, oldest, max(MOST_RESOLVED // model.shard_count, 1)]
        for shard, incident in self._reader.incidents(_OUTDATED, values):
            if shard in model.shards:
                self._erase(model, shard, [incident])

    def records(self, model: str, shard: int, changes: IncidentChanges) -> IncidentRecords:
        """Return what the next commit must write."""
        return self._erased.pop((model, shard), {}) | {it.id: it for it in changes.written}

    def committed(self, shard: int, records: Mapping[str, Incident | None]) -> None:
        for identity, incident in records.items():
            if incident and incident.key is None:
                self.stoppages[identity] = incident.revision
            if incident and incident.untold:
                self._untold[shard][identity] = incident.revision
            else:
                self._untold[shard].pop(identity, None)

    def outbox(self, ledger: Ledger) -> list[Incident]:
        """Return the committed part of a ledger's outbox. Any thread may ask."""
        shards = list(self._untold.values())
        return [it for it in ledger.outbox() if any(s.get(it.id) == it.revision for s in shards)]

    def _erase(self, model: ShardedModel, shard: int, incidents: list[Incident]) -> None:
        if incidents:
            self._erased[model.name, shard] |= dict.fromkeys(it.id for it in incidents)
            model.shards[shard].changed = True

    def _select(
        self, model: ShardedModel, shard: int, where: str, *values: object
    ) -> list[Incident]:
        query = f"model = ? AND _shard = ? AND {where}", [model.name, shard, *values]
        return [incident for _, incident in self._reader.incidents(*query)]
