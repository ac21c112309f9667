"""streamer choose"""

from pathlib import Path

import click

from streamer.cli.answers import json_option, opened, show, state_option


@click.command()
@click.argument("model")
@click.argument("keys", nargs=-1, required=True)
@click.option("--lowest", is_flag=True, help="Less is better, as with errors or latency.")
@click.option("--seed", type=int, help="Make the draw repeatable.")
@state_option
@json_option
def choose(
    model: str, keys: tuple[str, ...], lowest: bool, seed: int | None, state: Path, as_json: bool
) -> None:
    """Pick a key to try next, by Thompson sampling. A new key draws from the prior.

    \b
    Example:
      streamer choose clicks banner-a banner-b banner-c
    """
    from streamer.query.choose import choose

    with opened(state) as source:
        show(choose(source, model, keys, seed, lowest), as_json)
