"""Thompson sampling: pick each key as often as it is likely to be the best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.errors import ConfigError
from streamer.maths.belief import Belief, StudentBelief
from streamer.query.state import State


def choose(
    state: State, model: str, keys: Sequence[str], seed: int | None = None, lowest: bool = False
) -> dict[str, Any]:
    """A key that has no events draws from the prior. With `lowest`, less is better."""
    if not keys or len(set(keys)) < len(keys):
        raise ConfigError("choose takes one or more different keys")
    if seed is not None and seed < 0:
        raise ConfigError("the seed cannot be negative")
    family, unseen = state.family(model), state.unseen(model)
    beliefs = [family.belief(*(found or unseen)) for found in state.find(model, keys)]
    chosen, draws = thompson(beliefs, np.random.default_rng(seed), lowest)
    return {
        "model": model,
        "key": keys[chosen],
        "draws": dict(zip(keys, draws.tolist(), strict=True)),
    }


def thompson(
    beliefs: Sequence[Belief], random: np.random.Generator, lowest: bool = False
) -> tuple[int, Floats]:
    """Return the winner's index and every draw. A belief too vague to draw from is tried first.

    A key that has shown only one value would lose for ever on that evidence. So it counts as too
    vague as often as its model expects another value: once in n + 1 times.
    """
    shares = random.random(len(beliefs))
    draws = np.array([belief.ppf(share) for belief, share in zip(beliefs, shares, strict=True)])
    for index, belief in enumerate(beliefs):
        if isinstance(belief, StudentBelief) and belief.scale == 0:
            draws[index] = np.nan if shares[index] < 1 / (belief.dof + 2) else draws[index]
    merits = np.where(np.isnan(draws), np.inf, -draws if lowest else draws)
    winners = np.flatnonzero(merits == merits.max())
    return int(winners[random.integers(len(winners))]), draws
