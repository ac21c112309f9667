"""What each member forecasts."""

import math

from streamer.columns import Floats
from streamer.detect.evidence import SMALLEST_P_VALUE
from streamer.families.auto import layout as at
from streamer.families.auto import line, season
from streamer.families.auto.layout import CENTRE, DOF, SCALE
from streamer.jit import inline_kernel
from streamer.maths import gaussian
from streamer.maths.gaussian import REFERENCE
from streamer.maths.special import student_tail
from streamer.state.rows import CLOCK

_FEWEST_DOF = 2.0  # for a grown member to have a say
# Before these ages a season says only what has just happened, or what one odd day did.
_DAY, _WEEKS = 86400.0, 21 * 86400.0
LARGEST_LOG = math.log(1e100)
_HEAVY_DOF, _HEAVY_SCALE = 4.0, 0.75
_FAR, _CLEAR_LEAD = 8.0, 2.0  # scales; nats of credit
_UNRULY = 0.8  # the share of a slot's spread that is beyond the usual
_FLAT = 1e-300  # the ridge that leaves a slope free


@inline_kernel
def _put(forecasts: Floats, member: int, centre: float, scale: float, dof: float) -> None:
    forecasts[CENTRE + member], forecasts[SCALE + member] = centre, scale
    forecasts[DOF + member] = dof


@inline_kernel
def _put_line(
    forecasts: Floats, member: int, floor: float, centre: float, square: float, dof: float
) -> None:
    square = max(square, floor, 1e-30 * centre * centre)
    _put(forecasts, member, centre, math.sqrt(square) if dof >= _FEWEST_DOF else math.nan, dof)


@inline_kernel
def is_coarse(row: Floats, forecasts: Floats) -> bool:
    """Whether the key's values are rounded so far that most of them are one of a few."""
    step = row[at.NORMAL_STATS + gaussian.TIED] * row[at.NORMAL_STATS + gaussian.STEP]
    return bool(4 * step > forecasts[SCALE + at.NORMAL])


@inline_kernel
def out_of_hours(row: Floats, forecasts: Floats, value: float) -> float:
    """Return the day member's surprise at a value that belongs to another hour; else 0.

    The mixture may predict a nightly job best, but it takes the same load at noon for normal.
    """
    deviation, scale = value - forecasts[CENTRE + at.DAY], forecasts[SCALE + at.DAY]
    if not abs(deviation) > _FAR * scale:
        return 0.0
    credits = row[at.CREDITS :]
    timeless = max(credits[at.NORMAL], credits[at.LOG_NORMAL], credits[at.RECENT], credits[at.STEP])
    hour_matters = credits[at.DAY] > timeless + _CLEAR_LEAD
    if not (hour_matters and season.is_usual_in_any_slot(row[at.DAY_STATE :], season.DAY, value)):
        return 0.0
    return -math.log(
        max(student_tail(deviation / scale, forecasts[DOF + at.DAY]), SMALLEST_P_VALUE)
    )


@inline_kernel
def better_season(row: Floats, forecasts: Floats) -> int:
    day, week = forecasts[CENTRE + at.DAY], forecasts[CENTRE + at.WEEK]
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
        member = better_season(row, forecasts)
    elif season.age(row[at.DAY_STATE :], row[CLOCK]) > _DAY:
        member = at.DAY
    else:
        return math.nan, False
    centre, scale = forecasts[CENTRE + member], forecasts[SCALE + member]
    if not scale > 0:
        return math.nan, False
    # A slot that is wider than the rest may hold an old incident or a job, so its centre gives way.
    state = row[at.DAY_STATE if member == at.DAY else at.WEEK_STATE :]
    slack = max(scale - math.sqrt(state[season.SQUARED_ERROR]), 0.0)
    modelled = math.log(value) if row[at.IN_LOGS] else value
    centre = min(max(modelled, centre - slack), centre + slack)
    gap = value - (math.exp(min(centre, LARGEST_LOG)) if row[at.IN_LOGS] else centre)
    return float(gap), bool(slack > _UNRULY * scale)


@inline_kernel
def forecast(
    row: Floats,
    prior: gaussian.Nig,
    log_prior: gaussian.Nig,
    daily_time: float,
    weekly_time: float,
    forecasts: Floats,
) -> None:
    """Fill in each member's Student-t, bar the mixture's. A time of NaN leaves its season out."""
    grown = len(row) >= at.GROWN_LENGTH
    in_logs = row[at.IN_LOGS] if grown else 0.0
    for member in range(at.MEMBERS):
        _put(forecasts, member, math.nan, math.nan, math.nan)
        forecasts[at.OF_LOG + member] = in_logs
        present = grown or member < at.YOUNG_MEMBERS
        forecasts[at.CREDIT + member] = row[at.CREDITS + member] if present else 0.0
    forecasts[at.OF_LOG + at.NORMAL], forecasts[at.OF_LOG + at.LOG_NORMAL] = 0.0, 1.0
    centre, scale, dof = gaussian.predictive(row, at.NORMAL_STATS, prior)
    _put(forecasts, at.NORMAL, centre, scale, dof)
    if scale == 0:
        return
    centre, scale, dof = gaussian.predictive(row, at.LOG_STATS, log_prior)
    _put(forecasts, at.LOG_NORMAL, centre, scale, dof)
    if not grown:
        return

    centre, scale, dof = gaussian.predictive(row, at.RECENT_STATS, REFERENCE)
    _put(forecasts, at.RECENT, centre, scale if dof >= _FEWEST_DOF else math.nan, dof)
    if row[at.RECENT_STATS + gaussian.STEP] == 0:
        return
    floor = row[at.RECENT_STATS + gaussian.TIED] * row[at.RECENT_STATS + gaussian.STEP] ** 2 / 12
    last = row[at.RECENT_STATS + gaussian.LAST]
    centre, square, dof = line.predictive(row, at.STEP_LINE, last, _FLAT, 0.0, 0.0)
    _put_line(forecasts, at.STEP, floor, centre, square, dof)

    if len(row) >= at.DAILY_LENGTH and not math.isnan(daily_time):
        centre, square, dof = season.predictive(row[at.DAY_STATE :], season.DAY, daily_time)
        _put_line(forecasts, at.DAY, floor, centre, square, dof)
    if len(row) >= at.WEEKLY_LENGTH and not math.isnan(weekly_time):
        centre, square, dof = season.predictive(row[at.WEEK_STATE :], season.WEEK, weekly_time)
        _put_line(forecasts, at.WEEK, floor, centre, square, dof)
    seasonal = forecasts[CENTRE + better_season(row, forecasts)]
    if not math.isnan(seasonal):
        last = row[at.LAST_RESIDUAL]
        centre, square, dof = line.predictive(row, at.SEASON_STEP_LINE, last, _FLAT, 0.0, 0.0)
        _put_line(forecasts, at.SEASON_STEP, floor, seasonal + centre, square, dof)


@inline_kernel
def forecast_heavy(row: Floats, forecasts: Floats) -> None:
    """Copy the best Student-t, with heavier tails and about the same variance."""
    best, most = at.HEAVY, -math.inf
    for member in range(at.HEAVY):
        if forecasts[SCALE + member] > 0 and row[at.CREDITS + member] > most:
            best, most = member, row[at.CREDITS + member]
    scale, dof = _HEAVY_SCALE * forecasts[SCALE + best], min(forecasts[DOF + best], _HEAVY_DOF)
    _put(forecasts, at.HEAVY, forecasts[CENTRE + best], scale, dof)
    forecasts[at.OF_LOG + at.HEAVY] = forecasts[at.OF_LOG + best]
