"""streamer choose"""

from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, json_option, show, source_options
from streamer.query.catalogue import Choose


@click.command()
@click.argument("model")
@click.argument("key", metavar="KEYS...", nargs=-1, required=True)
@click.option("--lowest", is_flag=True, help="Less is better, as with errors or latency.")
@click.option("--seed", type=int, help="Make the draw repeatable.")
@source_options
@json_option
def choose(state: Path, url: str | None, as_json: bool, **arguments: Any) -> None:
    """Pick a key to try next, by Thompson sampling. A new key draws from the prior.

    \b
    Example:
      streamer choose clicks banner-a banner-b banner-c
    """
    show(ask(Choose.of(arguments), state, url), as_json)
