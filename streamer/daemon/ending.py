"""Whether a run that has saved its work still counts as failed."""

from streamer.engine.engine import Engine
from streamer.errors import StreamerError


def conclude(engine: Engine, stopped_at: str | None, signalled: bool) -> None:
    """Raise if `strict` stopped at a record, or the input ended and a model could use none."""
    if stopped_at:
        raise StreamerError(f"stopped by --strict at {stopped_at}")
    unused = [found for model in engine.models.values() if (found := model.mismatch.conclude())]
    if unused and not signalled:
        raise StreamerError("\n".join(unused))
