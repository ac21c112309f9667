"""streamer plot"""

import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, level_option, source_options
from streamer.cli.logs import log
from streamer.errors import StreamerError
from streamer.query.catalogue import OneIncident, Picture, Timeline


@click.command()
@click.argument("model", required=False)
@click.argument("key", required=False)
@click.option("--incident", metavar="ID", help="Draw this incident, in place of a model's key.")
@click.option("--output", "-o", type=Path, required=True, help="A .png, .svg or .pdf file.")
@click.option("--at", metavar="X[,X]", help="Mark this value.")
@source_options
@level_option
def plot(
    output: Path, incident: str | None, state: Path, url: str | None, **arguments: Any
) -> None:
    """Draw a key's latest values in their usual band, its posterior, and what it predicts.

    \b
    Examples:
      streamer plot latency /cart --at 431 -o cart.png
      streamer plot --incident 9f2c41d07a6b3e58 -o incident.png
    """
    if (arguments["model"] is None) == (incident is None):
        raise click.UsageError("give a model, or else --incident")
    if output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("the output's name must end in .png, .svg or .pdf")
    if not find_spec("matplotlib"):
        raise StreamerError("plots need matplotlib: install streamer's `plot` extra")
    from streamer.cli.drawing import draw_incident, draw_key

    if incident is None:
        query = Picture.of(arguments)
        timeline = Timeline(model=query.model, key=query.key)
        draw = partial(draw_key, ask(query, state, url), ask(timeline, state, url), query.level)
    elif (found := ask(OneIncident.of({"id": incident}), state, url))["values"]:
        draw = partial(draw_incident, found)
    else:
        raise StreamerError(f"incident {incident} has no values over time to draw")
    try:
        with warnings.catch_warnings(record=True) as complaints:
            draw(output)
    except OSError as error:
        raise StreamerError(f"cannot write {output}: {error.strerror}") from None
    if output.suffix.lower() != ".svg" and any("Glyph" in str(it.message) for it in complaints):
        log.warning("the font lacks some of the letters; an .svg file leaves them to its viewer")
