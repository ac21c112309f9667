"""`prior: pooled`: the sample of keys from which a shard learns its prior.

Keys write their statistics into a table in `arena.shared`, each over its own earlier entry. At
fixed event counts the prior is fitted again. A full table is then folded into running totals and
emptied, so nothing is ever subtracted, and any number of keys fit in a fixed space.
"""

from collections.abc import Sequence

import numpy as np

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.state.rows import Header

TABLE_KEYS = 512

# A pool's layout.
EVENTS = 0  # events that the shard has learned
FOLDED = 1  # entries that have left the table
LISTED = 2  # entries in the table
PRIOR = 3  # the fitted prior's parameters: up to 4
TOTALS = 7  # 6 running totals for each of up to 2 quantities
TABLE = 19  # 3 statistics for each entry
LENGTH = TABLE + 3 * TABLE_KEYS

_RELIST_EVERY = 1024


def new_pool(prior: Sequence[float]) -> Floats:
    """Return an empty pool, which offers this prior until it can fit one."""
    pool = np.zeros(LENGTH)
    pool[PRIOR : PRIOR + len(prior)] = prior
    return pool


@inline_kernel
def report(
    pool: Floats, row: Floats, entry_at: int, first: float, second: float, third: float
) -> None:
    """From `learn`: list a key's statistics. row[entry_at] numbers its entry, from 1."""
    entry = row[entry_at] - pool[FOLDED] - 1
    if not 0 <= entry < pool[LISTED]:
        # A key comes back each time its events double, so that busy keys do not crowd out others.
        events = int(Header(row).n) + 1
        due = events & (events - 1) == 0 or events % _RELIST_EVERY == 0
        if not due or pool[LISTED] == TABLE_KEYS:
            return
        entry = pool[LISTED]
        pool[LISTED] += 1
        row[entry_at] = pool[FOLDED] + pool[LISTED]
    at = TABLE + 3 * int(entry)
    pool[at], pool[at + 1], pool[at + 2] = first, second, third
