"""streamer plot"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, level_option, source_options
from streamer.errors import StreamerError
from streamer.query.catalogue import Picture


@click.command()
@click.argument("model")
@click.argument("key", required=False)
@click.option("--output", "-o", type=Path, required=True, help="A .png, .svg or .pdf file.")
@click.option("--at", metavar="X[,X]", help="Mark this value.")
@source_options
@level_option
def plot(output: Path, state: Path, url: str | None, **arguments: Any) -> None:
    """Draw one key's posterior, and what it predicts.

    \b
    Example:
      streamer plot latency /cart --at 431 -o cart.png
    """
    if output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("the output's name must end in .png, .svg or .pdf")
    if not find_spec("matplotlib"):
        raise StreamerError("plots need matplotlib: install streamer's `plot` extra")
    query = Picture.of(arguments)
    picture = ask(query, state, url)
    from streamer.cli.drawing import draw

    try:
        draw(picture, query.level, output)
    except OSError as error:
        raise StreamerError(f"cannot write {output}: {error.strerror}") from None
