"""streamer serve"""

import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamer.cli import logs
from streamer.cli.allocator import collect_promptly
from streamer.cli.answers import opened
from streamer.cli.settings import load_config
from streamer.cli.state_options import own_state
from streamer.daemon.signals import Signals
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer.config.daemon import Config

_DEFAULT_LISTEN = "127.0.0.1:9712"
_REFRESH_SECONDS = 0.2


@click.command()
@click.option("--state", metavar="PATH", help="The checkpoint file. [default: streamer.db]")
@click.option("--listen", metavar="[HOST:]PORT", help=f"[default: {_DEFAULT_LISTEN}]")
@click.option("--config", type=Path, metavar="FILE", help="Take state, listen and token from it.")
@logs.format_option
def serve(log_format: str, **options: Any) -> None:
    """Serve the API, the page and metrics over a checkpoint, keeping up with its writer.

    Given a cluster's config, it serves the whole cluster's state.
    Off loopback it needs a token, from the config or from STREAMER_TOKEN.

    \b
    Examples:
      streamer serve
      STREAMER_TOKEN=... streamer serve --state monday.db --listen 0.0.0.0:9712
    """
    logs.configure(log_format)
    signals = Signals()
    from streamer.serve import serving

    settings = load_config(options)
    listen, reported = settings.listen or _DEFAULT_LISTEN, ""
    with (
        _checkpoint(settings) as path,
        opened(path) as state,
        serving(state, None, listen, settings.token),
    ):
        collect_promptly()
        while not signals.stop:
            time.sleep(_REFRESH_SECONDS)
            try:
                state.refresh()
            except StreamerError as error:
                if reported != (reported := str(error)):
                    logs.log.warning("cannot catch up with the checkpoint: %s", error)


def _checkpoint(settings: "Config") -> AbstractContextManager[Path]:
    if settings.clustered:
        from streamer.cluster.follower import following

        return following(settings)
    return nullcontext(own_state(settings))
