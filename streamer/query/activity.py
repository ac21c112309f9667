"""What a running daemon is doing. The daemon writes it, and any thread reads."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

RECENT_ALERTS = 200


def _ignore(_: float) -> None:
    pass


@dataclass
class Activity:
    ready: bool = False
    events: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    limits_reached: Counter[str] = field(default_factory=Counter)  # memory, journal, wal, output
    # Each model's latest alerts, as the JSON of their predictions, oldest first.
    alerts: defaultdict[str, deque[bytes]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=RECENT_ALERTS))
    )
    progress: Callable[[], dict[str, float]] = dict  # as Source.progress
    # Told each duration in seconds.
    batch_took: Callable[[float], None] = _ignore
    checkpoint_took: Callable[[float], None] = _ignore
