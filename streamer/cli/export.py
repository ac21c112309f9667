"""streamer export"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from streamer.cli.answers import level_option, opened, source_options, standard_output
from streamer.errors import ConfigError, StreamerError
from streamer.query.catalogue import Export
from streamer.store.files import scratch_folder

_FORMATS = ("jsonl", "csv", "parquet")


@click.command()
@click.argument("model")
@click.option(
    "--format",
    "style",
    type=click.Choice(_FORMATS),
    help="[default: by the output's extension, else jsonl]",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format jsonl.")
@click.option("--output", "-o", type=Path, default="-", help="[default: stdout]")
@source_options
@level_option
def export(
    model: str,
    style: str | None,
    as_json: bool,
    output: Path,
    state: Path,
    url: str | None,
    level: float,
) -> None:
    """Write every key of a model, with its estimate and parameters.

    \b
    Example:
      streamer export errors -o errors.csv
    """
    if as_json and style not in (None, "jsonl"):
        raise click.UsageError(f"give --json or --format {style}, not both")
    extension = output.suffix[1:].lower()
    style = style or (extension if extension in _FORMATS and not as_json else "jsonl")
    query = Export.of({"model": model, "format": style, "level": level})
    with standard_output() if output == Path("-") else _replacing(output, state) as file:
        if style == "parquet" and file.isatty():
            raise ConfigError("Parquet is not text; name a file with -o")
        if url is not None:
            from streamer.query import remote

            file.writelines(remote.pieces(url, query))
        else:
            with opened(state) as source:
                query.write(source, file)


@contextmanager
def _replacing(path: Path, state: Path) -> Iterator[IO[bytes]]:
    """Write beside the file and rename, so that a failure leaves what was there before."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        if path.exists() and state.exists() and path.samefile(state):
            raise ConfigError(f"{path} is the checkpoint; name another file with -o")
        target = path.resolve()
        with scratch_folder(".streamer-", target.parent) as folder:
            with (draft := folder / "export").open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise StreamerError(f"cannot write {path}: {error.strerror or error}") from None
