"""--config for the commands that read state, which is how they reach a cluster's."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from streamer.cli.settings import load_config
from streamer.errors import ConfigError

if TYPE_CHECKING:
    from streamer.config.daemon import Config

config_option = click.option(
    "--config", type=Path, metavar="FILE", help="Use the state, or the cluster, that it names."
)


def configured(path: Path, state: Path) -> "Config":
    """Load a config for a command whose --state, if given, overrides it."""
    source = click.get_current_context().get_parameter_source("state")
    return load_config(
        {"config": path, "state": None if source is ParameterSource.DEFAULT else str(state)}
    )


def own_state(config: "Config") -> Path:
    if config.state is None:
        raise ConfigError("the config keeps no state")
    return Path(config.state)


def state_from_config(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command --config. For a cluster, its `state` is then a copy of the changelog."""

    @config_option
    @wraps(command)
    def with_state(config: Path | None, state: Path, **options: Any) -> Any:
        if config and options.get("url"):
            raise click.UsageError("give --config or --url, not both")
        if config and (loaded := configured(config, state)).clustered:
            from streamer.cluster.follower import catch_up

            state = catch_up(loaded)
        elif config:
            state = own_state(loaded)
        return command(state=state, **options)

    return with_state
