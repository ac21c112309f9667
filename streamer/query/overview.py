"""The models that a state holds."""

from datetime import UTC, datetime
from typing import Any

from streamer.engine.tally import Tally
from streamer.query.state import State


def overview(state: State) -> dict[str, Any]:
    saved = state.checkpoint_time
    return {
        "models": [summary(state, name) for name in list(state.engine.models)],
        "checkpoint_time": saved
        and datetime.fromtimestamp(saved, UTC).isoformat(timespec="seconds"),
    }


def lifetime_tally(state: State, model: str) -> Tally:
    tally = Tally()
    for totals in state.totals(model).values():
        tally.totals += totals.tally
    return tally


def summary(state: State, model: str) -> dict[str, Any]:
    tally = lifetime_tally(state, model)
    return {
        "name": model,
        "family": state.family(model).name,
        "keys": state.model(model).key_count,
        "events": tally.observations,
        "alerts": tally.alerts,
        "mean_log_prob": tally.mean_log_prob,
    }
