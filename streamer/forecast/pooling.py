"""`prior: pooled`: the sample of keys from which a shard learns its prior.

Keys write their statistics into a table in `arena.shared`, each over its own earlier entry. At
fixed event counts the prior is fitted again. A full table is then folded into running totals and
emptied, so nothing is ever subtracted, and any number of keys fit in a fixed space.
"""

from collections.abc import Sequence

import numpy as np

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.state.layout import Array, Float, Layout, length_of
from streamer.state.rows import Header

TABLE_KEYS = 512  # enough to know a spread to a few percent
_RELIST_EVERY = 1024  # events, once doubling has become rarer than that


class Pool(Layout):
    """A shard's sample of its keys, and the prior that was last fitted to it."""

    events = Float()  # that the shard has learned
    folded = Float()  # entries that have left the table
    listed = Float()  # entries in the table
    prior = Array(4)  # as many of its parameters as it has
    totals = Array(2, 6)  # of the folded entries, for each of up to two quantities
    table = Array(TABLE_KEYS, 3)  # each entry's statistics


LENGTH = length_of(Pool)


def new_pool(prior: Sequence[float]) -> Floats:
    """Return an empty pool, which offers this prior until it can fit one."""
    pool = np.zeros(LENGTH)
    Pool(pool).prior[: len(prior)] = prior
    return pool


@inline_kernel
def report(
    shared: Floats, row: Floats, entry_at: int, first: float, second: float, third: float
) -> None:
    """From `learn`: list a key's statistics. row[entry_at] numbers its entry, from 1."""
    pool = Pool(shared)
    entry = row[entry_at] - pool.folded - 1
    if not 0 <= entry < pool.listed:
        # A key comes back each time its events double, so that busy keys do not crowd out others.
        events = int(Header(row).n) + 1
        due = events & (events - 1) == 0 or events % _RELIST_EVERY == 0
        if not due or pool.listed == TABLE_KEYS:
            return
        entry = pool.listed
        pool.listed += 1
        row[entry_at] = pool.folded + pool.listed
    listing = pool.table[int(entry)]
    listing[0], listing[1], listing[2] = first, second, third
