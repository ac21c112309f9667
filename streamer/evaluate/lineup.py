"""Which models to try when no config lists them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from msgspec import structs

from streamer.config.daemon import Config
from streamer.config.models import Definition
from streamer.evaluate.replay import Replay

_LOG_NORMAL = "normal_log"
_POOLING = ("auto", "normal", "beta", "poisson")


def lineup(flags: Mapping[str, Any], load: Callable[[dict[str, Any]], Config]) -> Config:
    """Return a config with the families that --family lists, or else the numeric ones."""
    named = [name.strip() for name in (flags["family"] or "").split(",") if name.strip()]
    if not named and "," in (flags["value"] or ""):
        named = ["gmm"]
    families = named or ["auto", "normal", *([] if flags["prior"] else ["gmm"])]
    configs = [load({**flags, "family": name, "name": name}) for name in families]
    models = {name: model for config in configs for name, model in config.models.items()}

    if not named:
        variants = [_variant(models["normal"], "normal_robust", robust=True)]
        if not flags["transform"]:
            variants.append(_variant(models["normal"], _LOG_NORMAL, transform="log"))
    elif len(named) == 1 and named[0] in _POOLING and not (flags["prior"] or flags["no_key"]):
        variants = [_variant(models[named[0]], f"{named[0]}_pooled", prior="pooled")]
    else:
        variants = []
    return structs.replace(configs[0], models=models | {each.name: each for each in variants})


def without_unfit_guesses(done: Replay) -> Replay:
    """Drop the log-Normal if the sample has a value at or below zero."""
    most = max(run.events for run in done.runs)
    fit = [run for run in done.runs if run.model.name != _LOG_NORMAL or run.events == most]
    return done._replace(runs=fit)


def _variant(definition: Definition, name: str, **changes: Any) -> Definition:
    family = definition.family
    changed = type(family)(structs.replace(family.settings, **changes))
    return replace(definition, name=name, family=changed)
