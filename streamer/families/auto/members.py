"""The members: what each forecasts, and how each learns without being thrown by a wild value."""

import math

from streamer.columns import Floats
from streamer.families import gaussian
from streamer.families.auto import layout as at
from streamer.families.auto import line, season
from streamer.families.auto.layout import CENTRE, DOF, SCALE
from streamer.families.gaussian import REFERENCE
from streamer.families.rows import CLOCK, N
from streamer.families.special import student_tail
from streamer.jit import inline_kernel, kernel

_KEEP_RECENT = 0.5 ** (1 / 16)
_KEEP_STEP = 0.5 ** (1 / 256)
_FEWEST_DOF = 2.0  # for a grown member to have a say
_RESTART_AFTER = 6  # clipped values in a row
# Before these ages a season says only what has just happened, or what one odd day did.
_DAY, _WEEKS = 86400.0, 21 * 86400.0
LARGEST_LOG = math.log(1e100)
_HEAVY_DOF, _HEAVY_SCALE = 4.0, 0.75
_FAR, _CLEAR_LEAD = 8.0, 2.0  # scales; nats of credit
_UNRULY = 0.8  # the share of a slot's spread that is beyond the usual
_FLAT = 1e-300  # the ridge that leaves a slope free


@inline_kernel
def _put(forecast: Floats, centre: float, scale: float, dof: float) -> None:
    forecast[CENTRE], forecast[SCALE], forecast[DOF] = centre, scale, dof


@inline_kernel
def _put_line(forecast: Floats, floor: float, centre: float, square: float, dof: float) -> None:
    square = max(square, floor, 1e-30 * centre * centre)
    _put(forecast, centre, math.sqrt(square) if dof >= _FEWEST_DOF else math.nan, dof)


@inline_kernel
def is_coarse(row: Floats, forecasts: Floats) -> bool:
    """Whether the key's values are rounded so far that most of them are one of a few."""
    step = row[at.NORMAL_STATS + gaussian.TIED] * row[at.NORMAL_STATS + gaussian.STEP]
    return bool(4 * step > forecasts[at.NORMAL, SCALE])


@inline_kernel
def out_of_hours(row: Floats, forecasts: Floats, value: float) -> float:
    """Return the day member's surprise at a far value, on a key where the hour matters; else 0.

    The mixture may predict a nightly job best, but it takes the same load at noon for normal.
    """
    day, credits = forecasts[at.DAY], row[at.CREDITS :]
    t = (value - day[CENTRE]) / day[SCALE]
    timeless = max(credits[at.NORMAL], credits[at.LOG_NORMAL], credits[at.RECENT], credits[at.STEP])
    if not (abs(t) > _FAR and credits[at.DAY] > timeless + _CLEAR_LEAD):
        return 0.0
    return -math.log(max(student_tail(t, day[DOF]), 1e-300))


@inline_kernel
def _better_season(row: Floats, forecasts: Floats) -> int:
    day, week = forecasts[at.DAY, CENTRE], forecasts[at.WEEK, CENTRE]
    weekly = row[at.CREDITS + at.WEEK] > row[at.CREDITS + at.DAY] and not math.isnan(week)
    return at.WEEK if weekly or math.isnan(day) else at.DAY


@inline_kernel
def seasonal_gap(row: Floats, forecasts: Floats, value: float) -> tuple[float, bool]:
    """Return how far a value is from what is usual at this time of day or week, or NaN.

    Also whether this is an unruly time, as during a job, when a run of gaps means little.
    """
    if len(row) < at.DAILY_LENGTH:
        return math.nan, False
    if len(row) >= at.WEEKLY_LENGTH and season.age(row[at.WEEK_STATE :], row[CLOCK]) > _WEEKS:
        member = _better_season(row, forecasts)
    elif season.age(row[at.DAY_STATE :], row[CLOCK]) > _DAY:
        member = at.DAY
    else:
        return math.nan, False
    centre, scale = forecasts[member, CENTRE], forecasts[member, SCALE]
    if not scale > 0:
        return math.nan, False
    # A slot that is wider than the rest may hold an old incident or a job, so its centre gives way.
    state = row[at.DAY_STATE if member == at.DAY else at.WEEK_STATE :]
    slack = max(scale - math.sqrt(state[season.SQUARED_ERROR]), 0.0)
    modelled = math.log(value) if row[at.IN_LOGS] else value
    centre = min(max(modelled, centre - slack), centre + slack)
    gap = value - (math.exp(min(centre, LARGEST_LOG)) if row[at.IN_LOGS] else centre)
    return float(gap), bool(slack > _UNRULY * scale)


@kernel
def forecast(
    row: Floats,
    prior: gaussian.Nig,
    log_prior: gaussian.Nig,
    daily_time: float,
    weekly_time: float,
    forecasts: Floats,
) -> None:
    """Fill in each member's Student-t, bar the mixture's. A time of NaN leaves its season out."""
    for member in range(at.MEMBERS):
        _put(forecasts[member], math.nan, math.nan, math.nan)
        forecasts[member, at.OF_LOG] = row[at.IN_LOGS] if len(row) >= at.GROWN_LENGTH else 0.0
    forecasts[at.NORMAL, at.OF_LOG], forecasts[at.LOG_NORMAL, at.OF_LOG] = 0.0, 1.0
    centre, scale, dof = gaussian.predictive(row, at.NORMAL_STATS, prior)
    _put(forecasts[at.NORMAL], centre, scale, dof)
    if scale == 0:
        return
    centre, scale, dof = gaussian.predictive(row, at.LOG_STATS, log_prior)
    _put(forecasts[at.LOG_NORMAL], centre, scale, dof)
    if len(row) < at.GROWN_LENGTH:
        return

    centre, scale, dof = gaussian.predictive(row, at.RECENT_STATS, REFERENCE)
    _put(forecasts[at.RECENT], centre, scale if dof >= _FEWEST_DOF else math.nan, dof)
    if row[at.RECENT_STATS + gaussian.STEP] == 0:
        return
    floor = row[at.RECENT_STATS + gaussian.TIED] * row[at.RECENT_STATS + gaussian.STEP] ** 2 / 12
    last = row[at.RECENT_STATS + gaussian.LAST]
    centre, square, dof = line.predictive(row, at.STEP_LINE, last, _FLAT, 0.0, 0.0)
    _put_line(forecasts[at.STEP], floor, centre, square, dof)

    if len(row) >= at.DAILY_LENGTH and not math.isnan(daily_time):
        centre, square, dof = season.predictive(row[at.DAY_STATE :], season.DAY, daily_time)
        _put_line(forecasts[at.DAY], floor, centre, square, dof)
    if len(row) >= at.WEEKLY_LENGTH and not math.isnan(weekly_time):
        centre, square, dof = season.predictive(row[at.WEEK_STATE :], season.WEEK, weekly_time)
        _put_line(forecasts[at.WEEK], floor, centre, square, dof)
    seasonal = forecasts[_better_season(row, forecasts), CENTRE]
    if not math.isnan(seasonal):
        last = row[at.LAST_RESIDUAL]
        centre, square, dof = line.predictive(row, at.SEASON_STEP_LINE, last, _FLAT, 0.0, 0.0)
        _put_line(forecasts[at.SEASON_STEP], floor, seasonal + centre, square, dof)


@kernel
def forecast_heavy(row: Floats, forecasts: Floats) -> None:
    """Copy the best Student-t, with heavier tails and about the same variance."""
    best = -math.inf
    for member in range(at.HEAVY):
        own = forecasts[member]
        if member != at.MIXTURE and own[SCALE] > 0 and row[at.CREDITS + member] > best:
            best, heavy = row[at.CREDITS + member], forecasts[at.HEAVY]
            _put(heavy, own[CENTRE], _HEAVY_SCALE * own[SCALE], min(own[DOF], _HEAVY_DOF))
            heavy[at.OF_LOG] = own[at.OF_LOG]


@inline_kernel
def _guard(row: Floats, member: int, forecast: Floats, value: float) -> tuple[float, float]:
    """Return the value that a member should learn, and the share of its past that it should keep.

    A value at about p = 1e-6 or beyond is clipped there. Several in a row mean a new regime.
    """
    reach = forecast[SCALE] * (4.5 + 60 / forecast[DOF])
    clipped = reach > 0 and abs(value - forecast[CENTRE]) > reach
    if len(row) >= at.GROWN_LENGTH:
        row[at.MISSES + member] = row[at.MISSES + member] + 1 if clipped else 0.0
        if row[at.MISSES + member] >= _RESTART_AFTER:
            row[at.MISSES + member] = 0.0
            return value, 0.0
    if clipped:
        return forecast[CENTRE] + math.copysign(reach, value - forecast[CENTRE]), 1.0
    return value, 1.0


@inline_kernel
def _learn_level(
    row: Floats, stats: int, keep: float, member: int, forecasts: Floats, value: float
) -> None:
    clipped, kept = _guard(row, member, forecasts[member], value)
    step, tied = row[stats + gaussian.STEP], row[stats + gaussian.TIED]
    gaussian.fade(row, stats, max(keep * kept, 1e-300))
    if not kept:  # two values give it a scale at once
        gaussian.learn(row, stats, row[stats + gaussian.LAST])
    gaussian.learn(row, stats, clipped)
    if clipped != value or not kept:  # neither says how the values are rounded
        row[stats + gaussian.STEP], row[stats + gaussian.LAST] = step, value
        row[stats + gaussian.TIED] = max(tied, row[stats + gaussian.SCATTER] < step * step / 12)


@kernel
def learn_long_run(row: Floats, forecasts: Floats, value: float, log_value: float) -> None:
    _learn_level(row, at.NORMAL_STATS, 1.0, at.NORMAL, forecasts, value)
    if not math.isnan(log_value):
        _learn_level(row, at.LOG_STATS, 1.0, at.LOG_NORMAL, forecasts, log_value)


@kernel
def learn_short_run(row: Floats, forecasts: Floats, value: float) -> None:
    if row[at.RECENT_STATS + gaussian.WEIGHT] > 0:
        clipped, kept = _guard(row, at.STEP, forecasts[at.STEP], value)
        line.fade(row, at.STEP_LINE, _KEEP_STEP * kept)
        if kept:
            line.learn(row, at.STEP_LINE, row[at.RECENT_STATS + gaussian.LAST], clipped)
    _learn_level(row, at.RECENT_STATS, _KEEP_RECENT, at.RECENT, forecasts, value)


@kernel
def learn_seasons(
    row: Floats, forecasts: Floats, daily_time: float, weekly_time: float, value: float
) -> None:
    seasonal = forecasts[_better_season(row, forecasts), CENTRE]
    if not math.isnan(seasonal):
        clipped, kept = _guard(row, at.SEASON_STEP, forecasts[at.SEASON_STEP], value)
        line.fade(row, at.SEASON_STEP_LINE, _KEEP_STEP * kept)
        if kept:
            line.learn(row, at.SEASON_STEP_LINE, row[at.LAST_RESIDUAL], clipped - seasonal)
        row[at.LAST_RESIDUAL] = value - seasonal
    if not math.isnan(daily_time):
        season.learn(row[at.DAY_STATE :], season.DAY, daily_time, value, forecasts[at.DAY, CENTRE])
    if len(row) >= at.WEEKLY_LENGTH and not math.isnan(weekly_time):
        expected = forecasts[at.WEEK, CENTRE]
        season.learn(row[at.WEEK_STATE :], season.WEEK, weekly_time, value, expected)


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    """Fade every member but the mixture."""
    gaussian.fade(row, at.NORMAL_STATS, keep)
    gaussian.fade(row, at.LOG_STATS, keep)
    if len(row) >= at.GROWN_LENGTH:
        gaussian.fade(row, at.RECENT_STATS, keep)
        line.fade(row, at.STEP_LINE, keep)
    if len(row) >= at.DAILY_LENGTH:
        line.fade(row, at.SEASON_STEP_LINE, keep)
        season.fade(row[at.DAY_STATE :], keep)
    if len(row) >= at.WEEKLY_LENGTH:
        season.fade(row[at.WEEK_STATE :], keep)


@kernel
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
