"""streamer forget"""

from pathlib import Path

import click

from streamer.cli.answers import state_option
from streamer.cli.logs import log


@click.command()
@click.argument("model")
@click.argument("keys", nargs=-1)
@click.option("--all", "whole", is_flag=True, help="Delete the whole model.")
@state_option
def forget(model: str, keys: tuple[str, ...], whole: bool, state: Path) -> None:
    """Delete KEYS, or a whole model, from every file of the state, also while the daemon runs.

    \b
    Examples:
      streamer forget spend card-17 card-40
      streamer forget spend --all
    """
    if whole == bool(keys):
        raise click.UsageError("name the KEYS to delete, or give --all for the whole model")
    from streamer.store import forgetting

    names = [key.encode(errors="replace").decode() for key in keys]
    deleted = forgetting.forget(state, forgetting.Request(model, names or None))
    log.info("deleted %s of %s's keys", f"{deleted:,}", model)
