"""Keeps each shard's now behind the slowest input partition, whichever instance reads that."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from kafka import TopicPartition

from streamer.cluster.blocks import Votes
from streamer.cluster.ledger import Progress
from streamer.cluster.survey import Standing, Survey
from streamer.engine.model import ShardedModel
from streamer.time.now import VOTERS
from streamer.transport.kafka.positions import label


class Pacing:
    """A routed event carries the slowest time of its sender's partitions. This gives the others'.

    It also tells the other instances of ours: their times through the ledger, and their latest
    keys' votes to every shard, since a shard may have few keys or none that pass `where`.
    One serves for one share of the partitions, from its last commit on.
    """

    def __init__(
        self,
        survey: Survey,
        progress: Mapping[TopicPartition, Progress | None],
        shards: Iterable[int],
        all_route: bool,
    ) -> None:
        self._survey, self._all_route = survey, all_route
        self._standings = dict.fromkeys(shards, Standing(progress))
        self._awaited: dict[int, Standing] = {}
        self._slowest: dict[tuple[str, int, frozenset[str], bool], float] = {}
        # By model, the partitions that have been read since the last commit, or have ever routed.
        self._heard: defaultdict[str, set[str]] = defaultdict(set)
        self._routing: defaultdict[str, set[str]] = defaultdict(set)
        for name, it in progress.items():
            for model in it.routes if it else ():
                self._routing[model].add(label(name))

    def slowest(
        self,
        model: str,
        shard: int,
        skipping: frozenset[str] = frozenset(),
        routing_only: bool = False,
    ) -> float:
        """Return the time up to which the shard has had all the events of these partitions."""
        if (question := (model, shard, skipping, routing_only)) not in self._slowest:
            self._slowest[question] = self._standings[shard].slowest(model, skipping, routing_only)
        return self._slowest[question]

    def catch_up(self, learned: Mapping[int, int]) -> list[int]:
        """Given each shard's offset in the repartition topic, return those with a new standing."""
        latest, moved = self._survey.standing, []
        for shard, offset in learned.items():
            if not latest or latest is self._standings[shard]:
                continue
            # The one that is awaited stays, or a shard that lags would never reach any.
            for standing in (latest, self._awaited.setdefault(shard, latest)):
                if offset >= standing.routed_ends[shard]:
                    self._standings[shard], self._slowest = standing, {}
                    del self._awaited[shard]
                    moved.append(shard)
                    break
        return moved

    def note(self, model: str, heard: Iterable[str], routing: Iterable[str]) -> None:
        self._heard[model].update(heard)
        self._routing[model].update(routing)

    def votes(self, models: Mapping[str, ShardedModel]) -> Iterator[Votes]:
        """Yield what the next commit must send to every shard."""
        heard, self._heard = self._heard, defaultdict(set)
        for name, partitions in heard.items():
            if self._all_route or self._routing[name]:
                nows = (models[name].partitions.nows[it] for it in sorted(partitions))
                ballots = [now.votes() for now in sorted(nows, key=lambda now: now.time)]
                tags, times = (np.concatenate(it)[-VOTERS:] for it in zip(*ballots, strict=True))
                yield Votes(name, tags.tolist(), times.tolist())

    def with_times(
        self, models: Mapping[str, ShardedModel], name: TopicPartition, progress: Progress
    ) -> Progress:
        partition, reached = label(name), dict(progress.reached)
        for model in models.values():
            if (now := model.partitions.nows.get(partition)) and now.time > -math.inf:
                reached[model.name] = now.time
        routes = [model for model, routing in self._routing.items() if partition in routing]
        return progress._replace(reached=reached, routes=routes)
