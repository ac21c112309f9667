"""What the members of a cluster tell its leader at a rebalance, and what each gets back."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, TypeVar

import msgspec
from kafka.coordinator.assignors.range import RangePartitionAssignor


class Subscription(msgspec.Struct, frozen=True):
    """What a member says of itself when it joins."""

    models: frozenset[str] = frozenset()
    sizes: dict[str, int] = {}  # each topic's number of partitions
    attempt: int = 0  # Kafka rebalances for a member that joins again only if this has changed


class Terms(msgspec.Struct, frozen=True):
    """What goes with a member's partitions."""

    models: frozenset[str] = frozenset()  # all that any member has: each is fed by every member
    answers: Subscription | None = None  # a static member may be handed its predecessor's terms


_Message = TypeVar("_Message", Subscription, Terms)


def _decode(data: bytes | None, kind: type[_Message]) -> _Message:
    """A member of format 1 sends nothing."""
    return msgspec.json.decode(data, type=kind) if data else kind()


class Assignor(RangePartitionAssignor):  # type: ignore[misc]
    """Range assignment, which keeps partition n of equal topics together.

    It goes by the members' subscriptions alone, so a leader's stale metadata leaves out no
    partition. Under a name of this cluster's own, it has Kafka refuse other consumers in the group.
    """

    def __init__(self, name: str, assigned: Callable[[list[Any], Terms], None]) -> None:
        self.name, self.subscription = name, Subscription()
        self._assigned = assigned

    def metadata(self, topics: Iterable[str]) -> Any:
        metadata = super().metadata(sorted(topics))
        metadata.user_data = msgspec.json.encode(self.subscription, order="sorted")
        return metadata

    def assign(self, cluster: object, members: list[Any]) -> Any:
        asked = {it.member_id: _decode(it.metadata.user_data, Subscription) for it in members}
        models = frozenset(name for it in asked.values() for name in it.models)

        def partitions(topic: str) -> range:
            return range(max(it.sizes.get(topic, 0) for it in asked.values()))

        assignments = super().assign(SimpleNamespace(partitions_for_topic=partitions), members)
        for member, assignment in assignments.items():
            assignment.user_data = msgspec.json.encode(Terms(models, asked[member]))
        return assignments

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self._assigned(sorted(assignment.partitions()), _decode(assignment.user_data, Terms))
