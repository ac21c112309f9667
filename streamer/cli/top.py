"""streamer top"""

from pathlib import Path

import click

from streamer.cli.answers import json_option, level_option, opened, show, state_option


@click.command()
@click.argument("model")
@click.option("--by", default="mean", show_default=True, help="mean, lower, upper, n or surprise.")
@click.option("--limit", "-n", type=click.IntRange(1), default=10, show_default=True)
@click.option("--ascending", is_flag=True, help="Put the lowest first.")
@state_option
@level_option
@json_option
def top(
    model: str, by: str, limit: int, ascending: bool, state: Path, level: float, as_json: bool
) -> None:
    """Rank a model's keys.

    \b
    Examples:
      streamer top errors --by lower      the keys that are surely worst
      streamer top latency --by surprise  the keys that have lately been strangest
    """
    from streamer.query import table

    with opened(state) as source:
        show({"keys": table.top(source, model, by, limit, level, ascending)}, as_json)
