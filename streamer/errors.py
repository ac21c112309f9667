"""Failures that users can mend. The command line prints their text and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class StreamerError(Exception):
    """The work cannot go on. The message names the cause and the mend."""

    exit_status = 1


class ConfigError(StreamerError):
    """Bad flags or settings."""

    exit_status = 2


class NotFoundError(StreamerError):
    """A query named a model or a key that the state does not hold."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name."""
    names = sorted(known)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "there are none"
