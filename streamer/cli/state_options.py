"""--state and --config: how a command finds a checkpoint, or a cluster's state."""

from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from click.core import ParameterSource

from streamer.cli.settings import Command, load_config
from streamer.errors import ConfigError

if TYPE_CHECKING:
    from streamer.config.daemon import Config


def state_options(command: Command) -> Command:
    """Add both flags, and leave them to the command."""
    state = click.option(
        "--state", type=Path, default="streamer.db", show_default=True, help="The checkpoint file."
    )
    config = click.option(
        "--config", type=Path, metavar="FILE", help="Use the state, or the cluster, that it names."
    )
    return state(config(command))


def readable_state(command: Command) -> Command:
    """Add both flags, and pass just `state`. For a cluster, that is a copy of its changelog."""

    @state_options
    @wraps(command)
    def with_state(config: Path | None, state: Path, **options: Any) -> Any:
        if options.get("url") is not None and (config or _state_is_given()):
            raise click.UsageError(f"give {'--config' if config else '--state'} or --url, not both")
        if config and (loaded := configured(config, state)).clustered:
            from streamer.cluster.follower import catch_up

            state = catch_up(loaded)
        elif config:
            state = own_state(loaded)
        return command(state=state, **options)

    return cast(Command, with_state)


def configured(path: Path, state: Path) -> "Config":
    """Load a config for a command whose --state, if given, overrides it."""
    return load_config({"config": path, "state": str(state) if _state_is_given() else None})


def own_state(config: "Config") -> Path:
    if config.state is None:
        raise ConfigError("the config keeps no checkpoint; name one with --state")
    return Path(config.state)


def _state_is_given() -> bool:
    return click.get_current_context().get_parameter_source("state") != ParameterSource.DEFAULT
