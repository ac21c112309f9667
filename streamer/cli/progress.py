"""A progress bar for files, or a line of status for a stream, on a terminal."""

import os
import stat
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType

    from streamer.config.daemon import Config
    from streamer.engine.engine import Engine
    from streamer.query.activity import Activity

_REFRESHES_PER_SECOND = 4
_RATE_SECONDS = 5


def showing_progress(
    activity: "Activity", engine: "Engine", config: "Config", files: Sequence[Path], logs: str
) -> AbstractContextManager[object]:
    if not os.isatty(2) or logs == "json" or _shares_terminal(config, files):
        return nullcontext()
    from rich.console import Console
    from rich.live import Live

    class CursorlessConsole(Console):
        def show_cursor(self, show: bool = True) -> bool:
            return False  # a hidden cursor would stay hidden if the process were killed

    console = CursorlessConsole(stderr=True, soft_wrap=True, highlight=False)
    if not console.is_interactive:
        return nullcontext()
    return Live(
        console=console,
        get_renderable=_Status(activity, engine, bounded=not config.follow).render,
        refresh_per_second=_REFRESHES_PER_SECOND,
        transient=True,
        redirect_stdout=False,
    )


def _shares_terminal(config: "Config", files: Sequence[Path]) -> bool:
    """Whether events are typed there, or predictions may land there, as through `| jq`."""
    if not (files or config.kafka) and os.isatty(0):
        return True
    if config.emit == "none" or (config.kafka and config.kafka.output_topic):
        return False
    mode = os.fstat(sys.stdout.fileno()).st_mode
    return sys.stdout.isatty() or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


class _Status:
    def __init__(self, activity: "Activity", engine: "Engine", bounded: bool) -> None:
        self._activity, self._engine, self._bounded = activity, engine, bounded
        self._samples = deque[tuple[float, int, float]](
            maxlen=_RATE_SECONDS * _REFRESHES_PER_SECOND
        )

    def render(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        activity = self._activity
        if not (activity.ready or activity.events):
            return Text("starting")
        progress = activity.progress()
        done, total = progress.get("bytes_read", 0), progress.get("bytes_total", 0)
        events_rate, bytes_rate = self._rates(activity.events, done)
        alerts = sum(model.tally.alerts for model in self._engine.models.values())
        facts = [f"{activity.events:,} records", f"{events_rate:,.0f}/s", f"{alerts:,} alerts"]
        if rejected := sum(list(activity.rejected.values())):
            facts.append(f"{rejected:,} rejected")
        if "lag" in progress:
            facts.append(f"{progress['lag']:,.0f} behind")

        line = Table.grid(padding=(0, 1))
        cells: list[RenderableType] = []
        if total and self._bounded:
            line.add_column()
            cells.append(ProgressBar(total, done, width=20))
            left = (
                timedelta(seconds=round(max(total - done, 0) / bytes_rate)) if bytes_rate else "?"
            )
            facts = [f"{min(done / total, 1):.0%}", f"{left} left", *facts]
        line.add_column(no_wrap=True)
        line.add_row(*cells, Text("  ".join(facts)))
        return line

    def _rates(self, events: int, done: float) -> tuple[float, float]:
        self._samples.append((now := time.monotonic(), events, done))
        then, events_then, done_then = self._samples[0]
        span = max(now - then, 1e-3)
        return (events - events_then) / span, max(done - done_then, 0) / span
