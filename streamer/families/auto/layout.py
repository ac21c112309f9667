"""Where `auto` keeps a key's state. This is a stored format.

A row grows in stages, so that a key with few events stays small:

    from the first event    the normal and log-normal members, and the latest alert
    from event GROWN_AT     the recent and step members, the calibration and the envelopes
    from event MIXED_AT     the mixture; with event times, the hours of the day
    from event WEEKLY_AT    with event times, the hours of the week
"""

from typing import NamedTuple

from streamer.columns import Floats
from streamer.families.auto import (
    bursts,
    calibration,
    envelope,
    level,
    line,
    mixture,
    routine,
    runs,
    season,
)
from streamer.forecast import pooling
from streamer.maths import gaussian
from streamer.state.rows import HEADER

GROWN_AT, MIXED_AT, WEEKLY_AT = 16, 48, 128

NAMES = ("normal", "log_normal", "recent", "step", "season_step", "day", "week", "heavy", "mixture")
NORMAL, LOG_NORMAL, RECENT, STEP, SEASON_STEP, DAY, WEEK, HEAVY, MIXTURE = range(len(NAMES))
MEMBERS = len(NAMES)
YOUNG_MEMBERS = LOG_NORMAL + 1
STUDENTS = MIXTURE  # those before it each forecast one Student-t

# Refits are most of a young key's cost, and other members cover for a rough mixture.
PLAN = mixture.Plan(most=4, fewest=1, slots=32, patience=4.0)
KEEP_LONG = 0.5 ** (1 / 4096)  # each event, of the mixture and of what alerts go by

# Every key. The first statistics are where the `normal` family has them, and it reads them.
NORMAL_STATS = HEADER
LOG_STATS = NORMAL_STATS + gaussian.LENGTH
TICKETS = LOG_STATS + gaussian.LENGTH  # in the two pools
QUIET = TICKETS + 2  # calm events still needed to end the episode; 0 outside one
ALERT = QUIET + 1  # the latest alert: the fields below
ALERT_N, ALERT_TIME, ALERT_VALUE, ALERT_EXPECTED, ALERT_EVIDENCE, ALERT_REASON = range(6)
CREDITS = ALERT + 6  # each member's discounted log Bayes factor against the average
YOUNG_LENGTH = CREDITS + YOUNG_MEMBERS

# From GROWN_AT.
MISSES = CREDITS + MEMBERS  # for each member before DAY, the values in a row that it has clipped
LEVEL = MISSES + DAY
NEXT_PARDON = LEVEL + level.LENGTH  # the `n` from which a wild value may be set aside as a glitch
CALIBRATION = NEXT_PARDON + 1
BURSTS = CALIBRATION + calibration.LENGTH
VALUE_ENVELOPE = BURSTS + bursts.LENGTH
LEVEL_RUN = VALUE_ENVELOPE + envelope.LENGTH
WATCHED_AT = LEVEL_RUN + runs.LENGTH  # the key's clock at its previous event
IN_LOGS = WATCHED_AT + 1  # 1 if all that follows is of the logs of the values
RECENT_STATS = IN_LOGS + 1
STEP_LINE = RECENT_STATS + gaussian.LENGTH
GROWN_LENGTH = STEP_LINE + line.LENGTH

# From MIXED_AT.
MIXTURE_STATE = GROWN_LENGTH
MIXED_LENGTH = MIXTURE_STATE + mixture.full_length(PLAN, 1)
ROUTINE = MIXED_LENGTH
SEASON_RUN = ROUTINE + routine.LENGTH
LAST_RESIDUAL = SEASON_RUN + runs.LENGTH  # the previous value less its season's forecast
SEASON_STEP_LINE = LAST_RESIDUAL + 1
DAY_STATE = SEASON_STEP_LINE + line.LENGTH
DAILY_LENGTH = DAY_STATE + season.length(season.DAY)

# From WEEKLY_AT.
WEEK_STATE = DAILY_LENGTH
WEEKLY_LENGTH = WEEK_STATE + season.length(season.WEEK)

# With `prior: pooled`, what the keys share: a pool of values, one of their logs, and these.
LOG_POOL = pooling.LENGTH
VOTES = 2 * pooling.LENGTH  # for the normal and the log-normal member

# Call.forecasts: each field has an entry for each member, so that a loop over them vectorises.
_FIELD = 16  # a multiple of any vector's width
CENTRE = 0 * _FIELD
SCALE = 1 * _FIELD  # NaN or 0 if the member cannot forecast
DOF = 2 * _FIELD
OF_LOG = 3 * _FIELD  # 1 if it forecasts ln(value)
CREDIT = 4 * _FIELD  # copied from the row
WEIGHT = 5 * _FIELD
LOG_DENSITY = 6 * _FIELD  # at the event's value
TAIL = 7 * _FIELD
SHARE = 8 * _FIELD  # of the average's density, out of SHARES_SUM
SHARES_SUM = 9 * _FIELD
FORECASTS_LENGTH = SHARES_SUM + 1

# Call.notes: what predicting an event leaves for learning it.
MODELLED = 0  # the value on the scale of the grown members, as the mixture takes it
LOG_VALUE = 1  # NaN unless the value is positive
TIME = 2
RAW_P_VALUE = 3  # before calibration
GAP = 4  # of TAME from the value that is usual at this time of day or week, or NaN
TAME = 5  # the value, pulled in if it is far outside the key's range
GLITCH = 6  # 1 if the members are not to learn it
OWN_SURPRISE = 7  # -ln p, or NaN
EVIDENCE = 8  # the score in nats, before what has been reported is taken off
REASON = 9
EXPLAINED = 10  # 1 if any surprise is a daily routine, or the end of an incident
OUT_OF_HOURS = 11  # a surprise for the time of day alone
UNRULY = 12  # 1 if GAP is often large at this time
JUMP = 13  # the further surprise in the size of a constant key's first change
RUN_AVERAGE, RUN_STANDARD = 14, 15  # as the event leaves its run
NOTES = 16


class Call(NamedTuple):
    prior: gaussian.Nig
    log_prior: gaussian.Nig
    shared: Floats  # empty unless the prior is pooled
    may_log: bool  # false if the values are logs already
    daily: bool
    weekly: bool
    threshold: float  # of the evidence, in nats
    side: float
    values: Floats
    times: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    score: Floats
    forecasts: Floats
    notes: Floats
    scratch: mixture.Scratch
