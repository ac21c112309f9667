"""When a transaction ends: well within its timeout on any cluster, and soon if it is small."""

_FIRST_BYTES, _FEWEST_BYTES, _MOST_BYTES = 1 << 20, 256 << 10, 256 << 20
_FIRST_EVENT_BYTES = 1024.0  # a prediction, and a small row
_GROWTH = 1.25  # slow, because a quota lets a burst pass and makes the next transaction wait
_MARGIN = 4  # a transaction should take at most a quarter of its spare time
_MOST_DOUBLINGS = 4
# Frequent commits write a busy key's row again and again, so they are for light traffic alone.
_LIGHT_BYTES_PER_SECOND = 2 << 20
_SOONEST = 0.1  # of `commit_every`
_LONGEST_SECONDS, _LONGEST_SHARE = 1.0, 0.1  # in a backlog; the share is of the timeout


class TransactionLimit:
    """A congestion window: it grows while full transactions are quick, and shrinks after slow ones.

    A transaction's bytes are known only once its rows are encoded, so the limit is applied in
    events, at the cost that recent events had. If time-outs go on, the timeout doubles too, since
    a block of routed events cannot be cut.
    """

    def __init__(self, timeout: float, commit_every: float) -> None:
        self.early_after = commit_every * _SOONEST  # when one may end if no input is waiting
        self._timeout, self._commit_every = timeout, commit_every
        self._longest = max(commit_every, min(_LONGEST_SECONDS, timeout * _LONGEST_SHARE))
        self._target = commit_every + (timeout - commit_every) / _MARGIN
        self._bytes, self._event_bytes = float(_FIRST_BYTES), _FIRST_EVENT_BYTES
        self._timeouts = 0  # since a transaction was last quick

    @property
    def events(self) -> int:
        return max(1, int(self._bytes / self._event_bytes))

    @property
    def size(self) -> float:
        return self._bytes

    def in_events(self, size: float) -> int:
        """Return how many events would take so many bytes."""
        return 1 + int(size / self._event_bytes)

    @property
    def timeout(self) -> float:
        """One time-out may be a mere stall, so it takes two to lengthen this."""
        return self._timeout * 2.0 ** min(max(0, self._timeouts - 1), _MOST_DOUBLINGS)

    def interval(self, read: int, unread: int) -> float:
        """Return how long one may stay open, given the records in it and those that are waiting.

        While more wait than it has read, the backlog delays them more than the commit does.
        """
        return self._longest if unread > read else self._commit_every

    def committed(self, events: int, size: int, seconds: float) -> None:
        self.early_after = max(self._commit_every * _SOONEST, size / _LIGHT_BYTES_PER_SECOND)
        was_full = events >= self.events / 2
        # In a small transaction, most bytes are positions and totals.
        if was_full or (events and size > self._bytes / 2):
            # Routing an event costs far less than learning it, so the cost may only fall slowly.
            self._event_bytes = max(size / events, self._event_bytes / _GROWTH)
        if seconds > self._target:
            self._bytes = max(_FEWEST_BYTES, min(self._bytes, size) * self._target / seconds)
        else:
            self._bytes, self._timeouts = min(_MOST_BYTES, self._bytes * _GROWTH**was_full), 0

    def timed_out(self) -> None:
        self._bytes = _FEWEST_BYTES
        self._event_bytes *= 2
        self._timeouts += 1
