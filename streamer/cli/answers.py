"""What the query commands share: where they ask, and how they show an answer."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from streamer.query.state import State

state_option = click.option(
    "--state", type=Path, default="streamer.db", show_default=True, help="The checkpoint file."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, as when piped.")
level_option = click.option("--level", default=0.95, show_default=True, help="Of the intervals.")


def opened(path: Path) -> "closing[State]":
    from streamer.query.state import State

    return closing(State.open(path))


def show(answer: Any, as_json: bool) -> None:
    from streamer.query.export import to_json

    sys.stdout.buffer.write(to_json(answer) + b"\n")
