"""An incident, which is what a person is told about, and a shard's ledger of them."""

import hashlib
import math
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from streamer.columns import Floats
from streamer.detect import trace
from streamer.detect.budget import Budget
from streamer.state.sections import TRACE, section_of
from streamer.time.zones import DAY, iso

MOST_RESOLVED = 20_000  # that a model keeps; each is up to 3 kB


class Paging(msgspec.Struct, frozen=True):
    """The daemon's settings for incidents. Each model has a copy, for replaying a journal."""

    max_age: float = 900.0
    notify: bool = False
    keep: float = 90 * DAY


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    """One time that a key was not its usual self. Times are in Unix seconds."""

    id: str
    model: str
    key: str | None  # None if the whole stream stopped
    start: float
    end: float | None = None
    ending: str | None = None  # recovered, accepted or deleted
    direction: str | None = None  # labels have none
    usual: float | str | None = None
    value: float | str | None = None  # the worst so far
    score: float | None = None
    why: str = ""
    explained_by: list[dict[str, Any]] = []
    timed: bool = True  # otherwise times are those of arrival
    n: int = 0  # the key's, when it began
    heard: tuple[int, float] | None = None  # if not timed: its latest known `n`, and since when
    values: bytes = b""  # the key's trace, once it is resolved; until then that is in the row
    revision: int = 0  # counts its news: opened, far worse, resolved
    paged: bool = False  # it has been open while its model was live
    untold: bool = False  # it is in the outbox
    written: float = 0.0  # by the machine's clock

    @property
    def status(self) -> str:
        return "open" if self.ending is None else "resolved"

    def shown(self) -> dict[str, Any]:
        """Return it as users see it."""
        return {
            "id": self.id,
            "model": self.model,
            "key": self.key,
            "status": self.status,
            "start": iso(self.start),
            "end": None if self.end is None else iso(self.end),
            "ending": self.ending,
            "direction": self.direction,
            "usual": self.usual,
            "value": self.value,
            "score": self.score,
            "why": self.why,
            "explained_by": self.explained_by,
        }


def values_of(row: Floats) -> bytes:
    """Return a key's trace, as `Incident.values` holds it."""
    return trace.packed(section_of(row, TRACE))


def incident_id(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


class IncidentChanges(NamedTuple):
    """What a checkpoint must do, in this order."""

    forgotten: tuple[str, ...] = ()  # keys whose incidents are all erased
    written: tuple[Incident, ...] = ()
    erased: tuple[str, ...] = ()  # ids, which is how a cluster's changelog names them


class Ledger:
    """The incidents of one shard that are open, untold or unsaved. The store has the others."""

    def __init__(self, budget: Floats) -> None:
        self.budget = budget
        self.notify = False  # whether what pages goes into the outbox
        self.open: dict[str | None, Incident] = {}  # by key
        self.news: list[Incident] = []  # since the engine last took them
        self.next_lapse = -math.inf  # none of its incidents can lapse until now passes this
        self._resolved: dict[str, Incident] = {}  # by id, oldest first
        self._unpaged: set[str | None] = set()  # keys
        self._untold: dict[str, Incident] = {}
        self._changed: dict[str, Incident] = {}
        self._saving: dict[str, Incident] = {}
        self._forgotten: list[str] = []

    @property
    def total(self) -> int:
        """How many it has ever opened."""
        return int(self.budget[Budget.opened])

    @property
    def changed(self) -> bool:
        return bool(self._changed or self._forgotten)

    def held(self) -> list[Incident]:
        return [*self._resolved.values(), *self.open.values()]

    def announce(self, incident: Incident, live: bool = True) -> None:
        """Make news of an incident. `live` is whether its model was, just then."""
        self.budget[Budget.opened] += incident.revision == 0
        paged, revision = incident.paged or live, incident.revision + 1
        untold = paged and self.notify
        self.news.append(
            self.amend(structs.replace(incident, revision=revision, paged=paged, untold=untold))
        )

    def amend(self, incident: Incident) -> Incident:
        """Change an incident's record, with no news."""
        incident = self._changed[incident.id] = structs.replace(incident, written=time.time())
        self.install([incident])
        return incident

    def resolve(self, key: str | None, ending: str, end: float, values: bytes, live: bool) -> None:
        if incident := self.open.get(key):
            why = incident.why + "; it has not recovered, and this is now its usual" * (
                ending == "accepted"
            )
            end = float(max(end, incident.start))
            ended = structs.replace(incident, ending=ending, end=end, values=values, why=why)
            self.announce(ended, live)

    def lapse(self, key: str, last_heard: float, silence: float, values: bytes) -> None:
        if incident := self.open.get(key):
            why = f"{incident.why}; it has not been heard from since, nor seen to recover"
            end = float(max(last_heard, incident.start) + silence)
            ended = structs.replace(incident, ending="accepted", end=end, values=values, why=why)
            self.announce(ended, live=False)

    def install(self, incidents: Iterable[Incident]) -> None:
        """Take records as they were saved."""
        for incident in incidents:
            key = incident.key
            if incident.ending is None:
                self.open[key] = incident
                (self._unpaged.discard if incident.paged else self._unpaged.add)(key)
            else:
                self._resolved[incident.id] = incident
                if key in self.open and self.open[key].id == incident.id:
                    del self.open[key]
                    self._unpaged.discard(key)
            if incident.untold:
                self._untold[incident.id] = incident
            else:
                self._untold.pop(incident.id, None)
            if len(self._resolved) > MOST_RESOLVED:
                self._drop(next(iter(self._resolved)))

    def page_open(self) -> None:
        """The model is live, so what is still open pages, however long ago it began."""
        for key in sorted(self._unpaged, key=str):
            self.amend(structs.replace(self.open[key], paged=True, untold=self.notify))

    def outbox(self) -> list[Incident]:
        return list(self._untold.values())

    def delivered(self, identity: str, revision: int) -> None:
        if (incident := self._untold.get(identity)) and incident.revision == revision:
            self.amend(structs.replace(incident, untold=False))

    def forget(self, keys: Iterable[str]) -> None:
        self._forgotten += (gone := set(keys))
        self.erase({it.id for it in self.held() if it.key in gone})

    def erase(self, identities: Collection[str]) -> None:
        for identity in identities:
            self._drop(identity)
        for key in [key for key, it in self.open.items() if it.id in identities]:
            del self.open[key]
            self._unpaged.discard(key)

    def freeze(self, again: bool = False) -> IncidentChanges:
        """Return what has changed; with `again`, also what was frozen and never saved."""
        self._saving |= self._changed
        written = self._saving if again else self._changed
        changes = IncidentChanges(tuple(self._forgotten), tuple(written.values()))
        self._changed, self._forgotten = {}, []
        return changes

    def saved(self) -> None:
        """All that was frozen or installed is in the store."""
        self._saving = {}
        needed = self._changed.keys() | self._untold.keys()
        self._resolved = {name: it for name, it in self._resolved.items() if name in needed}

    def _drop(self, identity: str) -> None:
        for records in (self._resolved, self._untold, self._changed, self._saving):
            records.pop(identity, None)
