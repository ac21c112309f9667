"""streamer export"""

from pathlib import Path
from typing import IO

import click

from streamer.cli.answers import level_option, opened, state_option


@click.command()
@click.argument("model")
@click.option(
    "--format",
    "style",
    type=click.Choice(["jsonl", "csv", "parquet"]),
    help="[default: by the output's extension, else jsonl]",
)
@click.option(
    "--output", "-o", type=click.File("wb", lazy=True), default="-", help="[default: stdout]"
)
@state_option
@level_option
def export(model: str, style: str | None, output: IO[bytes], state: Path, level: float) -> None:
    """Write every key of a model, with its estimate and parameters.

    \b
    Example:
      streamer export errors -o errors.csv
    """
    from streamer.query.export import WRITERS
    from streamer.query.table import table

    target = Path(str(getattr(output, "name", "stdout")))
    write = WRITERS.get(style or target.suffix[1:].lower(), WRITERS["jsonl"])
    with opened(state) as source:
        write(table(source, model, level), output)
