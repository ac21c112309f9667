"""streamer forget"""

from pathlib import Path

import click

from streamer.cli.logs import log
from streamer.cli.state_options import configured, own_state, state_options


@click.command()
@click.argument("model")
@click.argument("keys", nargs=-1)
@click.option("--all", "whole", is_flag=True, help="Delete the whole model.")
@state_options
def forget(
    model: str, keys: tuple[str, ...], whole: bool, state: Path, config: Path | None
) -> None:
    """Delete KEYS, or a whole model, from every file of the state, also while the daemon runs.

    \b
    Examples:
      streamer forget spend card-17 card-40
      streamer forget spend --all
    """
    if whole == bool(keys):
        raise click.UsageError("name the KEYS to delete, or give --all for the whole model")
    from streamer.store import deleting

    names = [key.encode(errors="replace").decode() for key in keys]
    loaded = configured(config, state) if config else None
    if loaded and loaded.kafka and loaded.clustered:
        from streamer.cluster.deleting import forget_in_cluster

        forget_in_cluster(loaded.kafka, model, names)
        log.info("the cluster has deleted those keys from %s", model)
        return
    state = own_state(loaded) if loaded else state
    deleted = deleting.forget(state, deleting.Request(model, names or None))
    log.info("deleted %s of %s's keys", f"{deleted:,}", model)
