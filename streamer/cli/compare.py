"""streamer compare"""

from pathlib import Path

import click

from streamer.cli.answers import json_option, level_option, opened, show, state_option


@click.command()
@click.argument("model")
@click.argument("keys", nargs=-1, required=True)
@click.option("--lowest", is_flag=True, help="Less is better, as with errors or latency.")
@state_option
@level_option
@json_option
def compare(
    model: str, keys: tuple[str, ...], lowest: bool, state: Path, level: float, as_json: bool
) -> None:
    """Say which key is best, and by how much. The first is the baseline.

    \b
    Examples:
      streamer compare signups control green-button
      streamer compare latency v1 v2 v3 --lowest
    """
    from streamer.query.compare import compare

    with opened(state) as source:
        show(compare(source, model, keys, level, lowest), as_json)
