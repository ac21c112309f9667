"""Which host, region or customer accounts for an incident, and nothing when none does.

Each key keeps sums for its heaviest labels, as Space-Saving does (Metwally et al. 2005): one set
for the usual and one for the latest observations, which in an episode are all of it. A label is
named if it holds a large part of the change, changed far more than the rest, and not by chance.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.columns import Bools, Floats, Ints, Texts, copy
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Array, Float, Layout, Part, length_of
from streamer.state.rows import Heap
from streamer.state.sections import CONTRIBUTORS, lacking, row_at, section, widen_slot

_LABELS_A_FIELD = 64
_TEXT = 64  # bytes of a label that are kept to show; its hash tells it from others
_WHOLE = -1.0  # the tag of a list's first entry, which sums all of the key's events
_RECENT_EVENTS = 32.0  # with no windows, what stands for the latest one
_USUAL_BLOCKS = 200.0  # windows, or as many times those events
_SURE = 4.0  # standard errors, as many labels are tried
_CONTRAST = 3.0  # times the change of the rest
_LEAST_SHARE, _LEAST_TOGETHER = 0.25, 0.5


class Sums(Layout):
    """Of some events: their number or trials, and their amounts and squared amounts."""

    count = Float()
    total = Float()
    squares = Float()


class Share(Layout):
    """One label's part of an event or a window."""

    tag = Float()  # the hashes of the field's name and of the label
    recent = Part(Sums)
    text = Array(_TEXT, dtype=np.uint8)


class Contributor(Share):
    """The same in a key's section, which starts with a `Roll`."""

    usual = Part(Sums)


class Roll(Layout):
    """The start of a key's contributors."""

    used = Float()
    away = Float()  # whether the last observation was in an episode


class Shares(NamedTuple):
    """The shares of a batch's observations: observation i has records[starts[i]:ends[i]]."""

    records: Floats
    starts: Ints
    ends: Ints


SHARE, _CONTRIBUTOR, _ROLL = length_of(Share), length_of(Contributor), length_of(Roll)


def field_tag(name: str) -> int:
    return zlib.crc32(name.encode()) & 0xFFFF


@kernel
def _spell(labels: Texts, records: Floats) -> None:
    for i in range(len(labels.starts)):
        end = min(labels.ends[i], labels.starts[i] + _TEXT)
        copy(labels.data, labels.starts[i], end, Share(records[i]).text, 0)


def shares_of(
    fields: Sequence[tuple[str, Texts, NDArray[np.uint32]]], counts: Floats, totals: Floats
) -> Shares:
    """Return each event's shares: the whole, and then one for each field's name, label and hash."""
    counts = np.where(np.isfinite(totals), counts, 0.0)
    totals = np.where(counts > 0, totals, 0.0)
    sums = np.column_stack((counts, totals, totals**2 / np.maximum(counts, 1.0)))
    records = np.zeros((len(counts), 1 + len(fields), SHARE))
    records[:, 0, Share.tag], records[:, :, Share.recent : Share.text] = _WHOLE, sums[:, None]
    for j, (name, labels, hashes) in enumerate(fields, 1):
        records[:, j, Share.tag] = field_tag(name) * 2.0**32 + hashes
        records[labels.lengths == 0, j, Share.recent] = 0.0
        _spell(labels, records[:, j])
    starts = np.arange(len(counts)) * records.shape[1]
    return Shares(records.reshape(-1, SHARE), starts, starts + records.shape[1])


@inline_kernel
def _move(source: Sums, target: Sums, part: float) -> None:
    target.count += part * source.count
    target.total += part * source.total
    target.squares += part * source.squares


@kernel
def add(entries: Floats, used: int, stride: int, floats: Floats) -> int:
    """Add a share to a list, in place of the lightest if there is no room. Return its length."""
    share = Share(floats)
    if share.recent.count == 0:
        return used
    for j in range(used):
        if Share(entries, j * stride).tag == share.tag:
            _move(share.recent, Share(entries, j * stride).recent, 1.0)
            return used
    place, lightest = used, np.inf
    for j in range(1, used if (used + 1) * stride > len(entries) else 1):
        entry = Contributor(entries, j * stride)
        weight = entry.recent.count
        if stride == _CONTRIBUTOR:  # a part of the recent events counts as that of the usual ones
            whole = Contributor(entries)
            weight = max(weight / whole.recent.count, entry.usual.count / (whole.usual.count + 1))
        if weight < lightest:
            place, lightest = j, weight
    entries[place * stride : (place + 1) * stride] = 0.0
    copy(floats, 0, SHARE, entries, place * stride)
    return max(used, place + 1)


@kernel
def _age(floats: Floats, windowed: bool) -> None:
    """Before an observation that is in no episode, or opens one."""
    roll, whole = Roll(floats), Contributor(floats, _ROLL)
    if not (windowed or roll.away or whole.recent.count >= _RECENT_EVENTS):
        return
    leaving = 1.0 if windowed or roll.away else 0.5
    fading = 0.0 if roll.away else 1 / _USUAL_BLOCKS
    for j in range(int(roll.used)):
        entry = Contributor(floats, _ROLL + j * _CONTRIBUTOR)
        _move(entry.usual, entry.usual, -fading)
        _move(entry.recent, entry.usual, 0.0 if roll.away else leaving)  # an episode is not usual
        _move(entry.recent, entry.recent, -leaving)


@kernel
def absorb(
    heap: Heap, slots: Ints, shares: Shares, away: Bools, most: int, windowed: bool, first: int
) -> tuple[int, int]:
    """Learn observations' shares. Return the first not handled, and the floats that it lacked."""
    for i in range(first, len(slots)):
        slot, coming = slots[i], shares.ends[i] - shares.starts[i]
        if heap.spans[slot, 1] == 0:
            continue
        floats = section(row_at(heap, slot), CONTRIBUTORS)
        used = int(Roll(floats).used) if len(floats) else 0
        if coming and _ROLL + min(used + coming, most) * _CONTRIBUTOR > len(floats):
            extra = _ROLL + min(used + used // 2 + coming, most) * _CONTRIBUTOR - len(floats)
            needed = lacking(heap, slot, extra)
            if needed:
                return i, needed
            widen_slot(heap, slot, CONTRIBUTORS, extra)
            floats = section(row_at(heap, slot), CONTRIBUTORS)
        if len(floats) == 0:
            continue
        if not (away[i] and Roll(floats).away):
            _age(floats, windowed)
        for k in range(shares.starts[i], shares.ends[i]):
            used = add(floats[_ROLL:], used, _CONTRIBUTOR, shares.records[k])
        Roll(floats).used, Roll(floats).away = used, away[i]
    return len(slots), 0


def most_shares(fields: Sequence[str]) -> int:
    """Return how many labels a key or a window keeps for these fields, with the sum of all."""
    return 1 + _LABELS_A_FIELD * len(fields)


def explanation(
    floats: Floats, fields: Sequence[str], direction: float, ratio: float | None
) -> list[dict[str, Any]]:
    """`ratio` is of a count or a sum to its usual, and None for what averages its events."""
    if not len(floats) or not Roll(floats).used:
        return []
    entries = floats[_ROLL:][: int(Roll(floats).used) * _CONTRIBUTOR].view(Contributor.dtype)
    with np.errstate(all="ignore"):
        usual, recent = entries["usual"], entries["recent"]
        share, own, rest, error = (
            _of_level(usual, recent) if ratio is None else _of_volume(usual, recent, ratio)
        )
        own, rest = own * direction, rest * direction
        named = (share >= _LEAST_SHARE) & (own > _CONTRAST * rest) & (own - rest > _SURE * error)
    found = []
    for name in fields:
        chosen = np.flatnonzero(named & (own > 0) & (entries["tag"] // 2**32 == field_tag(name)))
        if (together := share[chosen].sum()) >= _LEAST_TOGETHER:
            for j in chosen:
                text = entries["text"][j].tobytes().rstrip(b"\0")
                label = text.decode(errors="ignore") + "…" * (len(text) == _TEXT)
                part = round(float(share[j] / max(together, 1.0)), 2)
                found.append({"field": name, "label": label, "share": part})
    return sorted(found, key=lambda it: -it["share"])


def _of_level(usual: Any, recent: Any) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each label's part of the change, its own change, the rest's, and their gap's error."""
    (n0, s0, q0), (n1, s1, q1) = ([it[name] for name in it.dtype.names] for it in (usual, recent))
    mean = s0[0] / n0[0]
    part = (s1 - n1 * mean) / n1[0] - (s0 - n0 * mean) / n0[0]
    others = n1[0] - n1
    others_mean = (s1[0] - s1) / others
    own = s1 / n1 - np.where(n0 > 0, s0 / n0, mean)
    rest = others_mean - np.where(n0 < n0[0], (s0[0] - s0) / (n0[0] - n0), mean)
    variance = np.maximum(q0[0] / n0[0] - mean**2, (q1[0] - q1) / others - others_mean**2)
    return part / part[0], own, rest, np.sqrt(variance.clip(0) * (1 / n1 + 1 / others))


def _of_volume(usual: Any, recent: Any, ratio: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The same, by each label's fraction of the total, which seasons leave alone."""
    s0, s1 = usual["total"], recent["total"]
    grain = usual["squares"][0] / s0[0]  # 1 for a count
    before, after = (s0 + grain / 2) / (s0[0] + grain), s1 / s1[0]
    pooled = (s0 + s1) / (s0[0] + s1[0])
    error = np.sqrt(pooled * (1 - pooled) * grain * (1 / s0[0] + 1 / s1[0]))
    own, rest = ratio * after / before - 1, ratio * (1 - after) / (1 - before) - 1
    return before * own / (ratio - 1), own, rest, ratio * error / (before * (1 - before))
