"""streamer top"""

from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, json_option, level_option, show, source_options
from streamer.query.catalogue import Top


@click.command()
@click.argument("model")
@click.option("--by", default="mean", show_default=True, help="mean, lower, upper, n or surprise.")
@click.option("--limit", "-n", type=click.IntRange(1), default=10, show_default=True)
@click.option("--ascending", is_flag=True, help="Put the lowest first.")
@click.option("--containing", default="", metavar="TEXT", help="Rank only keys that hold this.")
@source_options
@level_option
@json_option
def top(state: Path, url: str | None, as_json: bool, **arguments: Any) -> None:
    """Rank a model's keys.

    \b
    Examples:
      streamer top errors --by lower      the keys that are surely worst
      streamer top latency --by surprise  the keys that have lately been strangest
    """
    show(ask(Top.of(arguments), state, url), as_json)
