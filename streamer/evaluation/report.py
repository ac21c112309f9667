"""Each model's fit, calibration and alerts, beside the others that read the same events."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from streamer.codecs.batch import Table, Wanted
from streamer.codecs.conditions import spelled
from streamer.columns import Bools, Floats, Ints
from streamer.config.models import Definition
from streamer.engine.keys import KeyTable
from streamer.errors import StreamerError
from streamer.evaluation.lineup import COUNTERS, without_unfit_guesses
from streamer.evaluation.plugins import plug_ins
from streamer.evaluation.replay import Run, Sample, Scores
from streamer.evaluation.thresholds import Sweep, checked_for_marks

LEVELS = (0.1, 0.01, 0.001, 0.0001)


def report(
    sample: Sample,
    definitions: Sequence[Definition],
    limit: int,
    truth: str | None,
    guessed: bool = False,
) -> dict[str, Any]:
    """Replay the sample. `guessed` models are ours, and are dropped if they do not suit it."""
    keys = KeyTable()
    runs = [Run(each, keys) for each in definitions]
    sweeps = {each.name: Sweep(each, truth) for each in definitions if truth}
    records, fields = 0, ""
    wanted = {run.model.name: run.model.wanted for run in runs}
    tables = _first(sample(wanted, [truth] if truth else []), limit)
    for table in checked_for_marks(tables, truth) if truth else tables:
        fields = fields or ", ".join(table.field_names())
        for run in runs:
            run.take(table, records)
        for sweep in sweeps.values():
            sweep.take(table, records)
        records += table.raw.size

    groups: dict[str, list[Run]] = {}
    for run in without_unfit_guesses(runs) if guessed else runs:
        if run.used > run.rejected and not run.events:
            raise StreamerError(
                f"{run.model.name} has no window that closes in these {records:,} records;"
                " give a longer sample, or a shorter `every`"
            )
        if not run.events:
            cause = run.complaint or f"it reads {', '.join(run.model.wanted.fields)}"
            raise StreamerError(
                f"{run.model.name} can use none of the {records:,} records: {cause}."
                f" The sample's fields: {fields or 'none'}; see --key, --value and --family"
            )
        groups.setdefault(_subject(run, sorted), []).append(run)
    comparisons = [_compare(_subject(runs[0], list), runs) for runs in groups.values()]
    for model in (model for comparison in comparisons for model in comparison["models"]):
        if model["model"] in sweeps:
            model["truth"] = sweeps[model["model"]].report()
    return {"records": records, "comparisons": comparisons}


def _first(tables: Iterator[Table], records: int) -> Iterator[Table]:
    for table in tables:
        yield table.take(slice(records)) if table.raw.size > records else table
        if (records := records - table.raw.size) <= 0:
            return


def _subject(run: Run, arrange: Callable[[list[str]], list[str]]) -> str:
    """Say what a model predicts. Log-probabilities can be compared only where this is the same."""
    family, settings = run.model.family, run.model.family.settings
    subject = ", ".join(arrange(Wanted([], run.model.wanted.inputs, {}, None, False).fields))
    subject = f"each of {subject}" if len(run.model.selector.parts) > 1 else subject
    subject = f"the rate of {subject}" if run.model.definition.counter else subject
    if condition := getattr(settings, "true_when", None):
        subject += f" {condition}"
    if settings.every:
        measure = "the count" if family.measure == "count" else f"the {family.measure} of {subject}"
        subject = f"{measure} every {settings.every}"
    if settings.key:
        subject += f" by {', '.join(settings.key)}"
    if settings.where:
        subject += f" where {spelled(settings.where)}"
    if settings.every and family.measure == "count":  # a density is no match for a probability
        return subject if family.name in COUNTERS else f"{subject} (as a density)"
    return subject if family.continuous else f"{subject} ({family.name})"


def _compare(subject: str, runs: Sequence[Run]) -> dict[str, Any]:
    bayesian = {run.model.name: run.scores for run in runs}
    plugged: dict[str, Scores] = {}
    # Plug-ins get the best of the models that have them.
    fits = {name: _mean(s.log_prob[~np.isnan(s.log_prob)]) for name, s in bayesian.items()}
    for run in sorted(runs, key=lambda run: -np.nan_to_num(fits[run.model.name], nan=-math.inf)):
        # They would be fitted to a counter's readings, or to windows that the model passes over.
        if not (plugged or run.model.definition.counter or run.model.windowing):
            found = plug_ins(run.model.family, bayesian[run.model.name], run.seen)
            plugged = {f"{run.model.name} (plug-in {name})": scores for name, scores in found}
    everyone = bayesian | plugged
    # One that scores nothing, as on a constant, must not leave the rest with nothing to compare.
    scored = [scores.records[~np.isnan(scores.log_prob)] for scores in everyone.values()]
    common = reduce(np.intersect1d, [each for each in scored if len(each)] or scored)

    incidents = {run.model.name: run.incidents for run in runs}
    models: list[dict[str, Any]] = [
        {"model": name, "plug_in": name in plugged, "incidents": incidents.get(name)}
        | _summarise(scores, common)
        for name, scores in everyone.items()
    ]
    models.sort(key=lambda model: -np.nan_to_num(model["mean_log_prob"], nan=-math.inf))
    return {
        "subject": subject,
        "unit": "windows" if runs[0].model.windowing else "events",
        "events": max(run.events for run in runs),
        "compared": int(np.isin(runs[0].scores.records, common).sum()),
        "rejected": max(run.rejected for run in runs),
        "best": None if math.isnan(models[0]["mean_log_prob"]) else models[0]["model"],
        "models": models,
    }


def _summarise(scores: Scores, common: Ints) -> dict[str, Any]:
    compared = np.isin(scores.records, common) & ~np.isnan(scores.log_prob)
    p_values = scores.p_value[~np.isnan(scores.p_value)]
    return {
        "mean_log_prob": _mean(scores.log_prob[compared]),
        "impossible": int(np.isneginf(scores.log_prob).sum()),
        "calibration": {f"{level:g}": _share_below(p_values, level) for level in LEVELS},
        "alerts": int(scores.alert.sum()),
        "learning_curve": _learning_curve(scores, compared),
    }


def _share_below(p_values: Floats, level: float) -> float:
    """NaN where none is below, and there are too few to have expected one."""
    below = p_values < level
    return _mean(below) if below.any() or len(below) * level >= 1 else math.nan


def _learning_curve(scores: Scores, compared: Bools) -> list[dict[str, float]]:
    """Return the mean log_prob by how many events the key had seen, in doubling steps."""
    n, log_prob = scores.n[compared], scores.log_prob[compared]
    edges = [0, *(1 << power for power in range(int(n.max(initial=0)).bit_length() + 1))]
    steps = ((n >= low) & (n < high) for low, high in itertools.pairwise(edges))
    return [
        {"n": _mean(n[step]), "events": int(step.sum()), "mean_log_prob": _mean(log_prob[step])}
        for step in steps
        if step.any()
    ]


def _mean(values: Any) -> float:
    return float(values.mean()) if len(values) else math.nan
