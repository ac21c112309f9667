"""How well a model predicts, over all that it has learned."""

import math
from typing import Any

from streamer.engine.tally import P_VALUE_BOUNDS
from streamer.query.overview import lifetime_tally, summary
from streamer.query.state import State


def fit(state: State, model: str) -> dict[str, Any]:
    """A calibrated model has a share p of its p-values at or below p; a discrete one, at most p."""
    settings, tally = state.model(model).definition.to_plain(), lifetime_tally(state, model)
    counts = tally.p_value_counts()
    return summary(state, model) | {
        "settings": settings,
        "learning_curve": tally.learning_curve(),
        "calibration": [
            {"p_value": bound, "events": count, "share": count / (counts[-1] or math.nan)}
            for bound, count in zip(P_VALUE_BOUNDS, counts, strict=True)
        ],
    }
