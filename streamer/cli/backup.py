"""streamer backup"""

from pathlib import Path

import click

from streamer.cli.logs import log
from streamer.cli.state_options import readable_state


@click.command()
@click.argument("target", type=Path)
@readable_state
def backup(target: Path, state: Path) -> None:
    """Copy the last checkpoint to TARGET, also while the daemon runs.

    \b
    Example:
      streamer backup monday.db
      streamer query --state monday.db
    """
    from streamer.store.recovery import back_up

    back_up(state, target)
    log.info("copied %s to %s", state, target)
