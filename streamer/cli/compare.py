"""streamer compare"""

from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, json_option, level_option, show, source_options
from streamer.query.catalogue import Compare


@click.command()
@click.argument("model")
@click.argument("key", metavar="KEYS...", nargs=-1, required=True)
@click.option("--lowest", is_flag=True, help="Less is better, as with errors or latency.")
@source_options
@level_option
@json_option
def compare(state: Path, url: str | None, as_json: bool, **arguments: Any) -> None:
    """Say which key is best, and by how much. The first is the baseline.

    \b
    Examples:
      streamer compare signups control green-button
      streamer compare latency v1 v2 v3 --lowest
    """
    show(ask(Compare.of(arguments), state, url), as_json)
