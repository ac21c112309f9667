"""How each member but the mixture learns, without being thrown by a wild value."""

import math

from streamer.columns import Floats
from streamer.families.auto import layout as at
from streamer.families.auto import level, line, season
from streamer.families.auto.layout import CENTRE, DOF, SCALE
from streamer.families.auto.members import better_season
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian
from streamer.state.rows import N

_KEEP_RECENT = 0.5 ** (1 / 16)
_KEEP_STEP = 0.5 ** (1 / 256)
_RESTART_AFTER = 6  # clipped values in a row


@inline_kernel
def _guard(row: Floats, forecasts: Floats, member: int, value: float) -> tuple[float, bool]:
    """Return the value that a member should learn, and whether it should first start again.

    A value at about p = 1e-6 or beyond is clipped there. Several in a row mean a new regime.
    """
    centre = forecasts[CENTRE + member]
    reach = forecasts[SCALE + member] * (4.5 + 60 / forecasts[DOF + member])
    clipped = reach > 0 and abs(value - centre) > reach
    if len(row) >= at.GROWN_LENGTH:
        row[at.MISSES + member] = row[at.MISSES + member] + 1 if clipped else 0.0
        if row[at.MISSES + member] >= _RESTART_AFTER:
            row[at.MISSES + member] = 0.0
            return value, True
    return centre + math.copysign(reach, value - centre) if clipped else value, False


@inline_kernel
def _learn_level(row: Floats, stats: int, value: float, clipped: float, restart: bool) -> None:
    step, tied = row[stats + gaussian.STEP], row[stats + gaussian.TIED]
    if restart:
        gaussian.fade(row, stats, 1e-300)
        gaussian.learn(row, stats, row[stats + gaussian.LAST])  # two values give a scale at once
    gaussian.learn(row, stats, value if restart else clipped)
    if clipped != value or restart:  # neither says how the values are rounded
        row[stats + gaussian.STEP], row[stats + gaussian.LAST] = step, value
        row[stats + gaussian.TIED] = max(tied, row[stats + gaussian.SCATTER] < step * step / 12)


@inline_kernel
def _test_level(
    row: Floats, forecasts: Floats, value: float, log_value: float
) -> tuple[bool, bool]:
    """Return whether the level has moved, and whether its last move was a passing spike."""
    if len(row) < at.GROWN_LENGTH:
        return False, False
    member, own = (at.LOG_NORMAL, log_value) if row[at.IN_LOGS] else (at.NORMAL, value)
    deviations = (own - forecasts[CENTRE + member]) / forecasts[SCALE + member]
    step = (value - row[at.NORMAL_STATS + gaussian.LAST]) / forecasts[SCALE + at.NORMAL]
    moved = math.isfinite(deviations) and level.has_moved(row[at.LEVEL :], deviations)
    return moved, level.was_a_spike(row[at.LEVEL :], step)


@inline_kernel
def learn_long_run(
    row: Floats, forecasts: Floats, value: float, log_value: float, usual: bool
) -> None:
    """These two members hold the key's mean, so they start again whenever its level moves.

    `usual` says that the other members expected such a value, however far out it is for these.
    """
    moved, spike = _test_level(row, forecasts, value, log_value)
    if not math.isnan(log_value):
        clipped, restart = _guard(row, forecasts, at.LOG_NORMAL, log_value)
        _learn_level(row, at.LOG_STATS, log_value, clipped, restart or moved or spike)
        # Page's test watches this member, so after its restart it would see no move.
        moved |= restart and row[at.IN_LOGS] > 0
    clipped, restart = _guard(row, forecasts, at.NORMAL, value)
    if len(row) >= at.GROWN_LENGTH:
        if restart or moved or spike:
            level.start_again(row[at.LEVEL :], restart or moved)
        elif usual and row[at.MISSES + at.NORMAL] == 1:  # later ones may be an incident's
            centre = forecasts[CENTRE + at.NORMAL]
            level.keep_excess(row[at.LEVEL :], value - centre, clipped - centre)
    _learn_level(row, at.NORMAL_STATS, value, clipped, restart or moved or spike)


@inline_kernel
def learn_short_run(row: Floats, forecasts: Floats, value: float) -> None:
    if row[at.RECENT_STATS + gaussian.WEIGHT] > 0:
        clipped, restart = _guard(row, forecasts, at.STEP, value)
        line.fade(row, at.STEP_LINE, 0.0 if restart else _KEEP_STEP)
        if not restart:
            line.learn(row, at.STEP_LINE, row[at.RECENT_STATS + gaussian.LAST], clipped)
    gaussian.fade(row, at.RECENT_STATS, _KEEP_RECENT)
    clipped, restart = _guard(row, forecasts, at.RECENT, value)
    _learn_level(row, at.RECENT_STATS, value, clipped, restart)


@kernel
def learn_seasons(
    row: Floats, forecasts: Floats, daily_time: float, weekly_time: float, value: float
) -> None:
    seasonal = forecasts[CENTRE + better_season(row, forecasts)]
    if not math.isnan(seasonal):
        clipped, restart = _guard(row, forecasts, at.SEASON_STEP, value)
        line.fade(row, at.SEASON_STEP_LINE, 0.0 if restart else _KEEP_STEP)
        if not restart:
            line.learn(row, at.SEASON_STEP_LINE, row[at.LAST_RESIDUAL], clipped - seasonal)
        row[at.LAST_RESIDUAL] = value - seasonal
    if not math.isnan(daily_time):
        season.learn(row[at.DAY_STATE :], season.DAY, daily_time, value, forecasts[CENTRE + at.DAY])
    if len(row) >= at.WEEKLY_LENGTH and not math.isnan(weekly_time):
        expected = forecasts[CENTRE + at.WEEK]
        season.learn(row[at.WEEK_STATE :], season.WEEK, weekly_time, value, expected)


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    gaussian.fade(row, at.NORMAL_STATS, keep)
    gaussian.fade(row, at.LOG_STATS, keep)
    if len(row) >= at.GROWN_LENGTH:
        level.fade(row[at.LEVEL :], keep)
        gaussian.fade(row, at.RECENT_STATS, keep)
        line.fade(row, at.STEP_LINE, keep)
    if len(row) >= at.DAILY_LENGTH:
        line.fade(row, at.SEASON_STEP_LINE, keep)
        season.fade(row[at.DAY_STATE :], keep)
    if len(row) >= at.WEEKLY_LENGTH:
        season.fade(row[at.WEEK_STATE :], keep)


@inline_kernel
def change_scale(row: Floats, log_value: float) -> bool:
    """Have the grown members start again on logs, or off them, if that is due.

    The choice is made as they start, and again before the mixture and the seasons do.
    """
    logs = row[at.IN_LOGS] > 0
    if row[N] == at.GROWN_AT or row[N] == at.MIXED_AT - 1:
        positive = row[at.LOG_STATS + gaussian.WEIGHT] >= row[at.NORMAL_STATS + gaussian.WEIGHT]
        logs = positive and row[at.CREDITS + at.LOG_NORMAL] > row[at.CREDITS + at.NORMAL]
    logs = logs and not math.isnan(log_value)
    if logs == (row[at.IN_LOGS] > 0):
        return False
    for field in range(at.IN_LOGS, len(row)):
        row[field] = 0.0
    row[at.IN_LOGS] = logs
    return True


@kernel
def mend_youth(row: Floats) -> None:
    """Restart the long-run members if a glitch came before they could tell it from the rest."""
    recent, normal = at.RECENT_STATS, at.NORMAL_STATS
    spread = row[recent + gaussian.SCATTER]
    if row[at.IN_LOGS]:
        spread *= math.exp(2 * row[recent + gaussian.MEAN])
    if 0 < 100 * spread < row[normal + gaussian.SCATTER]:
        for field in range(normal, at.TICKETS):
            row[field] = 0.0
        row[at.CREDITS + at.NORMAL] = row[at.CREDITS + at.LOG_NORMAL] = 0.0
        level.start_again(row[at.LEVEL :], False)
