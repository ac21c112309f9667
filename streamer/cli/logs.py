"""The log on stderr, as text or JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

import click

log = logging.getLogger("streamer")
format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Of the log on stderr.",
)


class _Stderr(logging.Handler):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._style = style

    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), self.format(record)
        if self._style == "json":
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            line = json.dumps({"time": time, "level": level, "message": message})
        else:
            line = f"streamer: {message}" if level == "info" else f"streamer: {level}: {message}"
        if sys.stderr is None:  # it is closed, and `print` would fall back on stdout
            return
        try:
            # One write, so that processes' lines do not mix. A progress bar may replace stderr.
            print(line + "\n", end="", file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def configure(style: str) -> None:
    log.handlers = [_Stderr(style)]
    log.setLevel(logging.INFO)
    log.propagate = False
