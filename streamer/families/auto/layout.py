"""Where `auto` keeps a key's state. This is a stored format.

A row grows in stages, so that a key with few events stays small:

    from the first event    the normal and log-normal members, and the latest alert
    from event GROWN_AT     the recent and step members, the calibration and the envelopes
    from event MIXED_AT     the mixture; with event times, the hours of the day
    from event WEEKLY_AT    with event times, the hours of the week
"""

from typing import NamedTuple

from streamer.columns import Bools, Floats
from streamer.families import gaussian, pooling
from streamer.families.auto import bursts, calibration, envelope, line, routine, runs, season
from streamer.families.gmm import mixture
from streamer.families.rows import HEADER

GROWN_AT, MIXED_AT, WEEKLY_AT = 16, 48, 128

NAMES = ("normal", "log_normal", "recent", "step", "mixture", "day", "week", "season_step", "heavy")
NORMAL, LOG_NORMAL, RECENT, STEP, MIXTURE, DAY, WEEK, SEASON_STEP, HEAVY = range(len(NAMES))
MEMBERS = len(NAMES)

PLAN = mixture.Plan(most=4, fewest=1, slots=32)
KEEP_LONG = 0.5 ** (1 / 4096)  # each event, of the mixture and of what alerts go by

# Every key. The first statistics are where the `normal` family has them, and it reads them.
NORMAL_STATS = HEADER
LOG_STATS = NORMAL_STATS + gaussian.LENGTH
TICKETS = LOG_STATS + gaussian.LENGTH  # in the two pools
QUIET = TICKETS + 2  # calm events still needed to end the episode; 0 outside one
ALERT = QUIET + 1  # the latest alert: the fields below
ALERT_N, ALERT_TIME, ALERT_VALUE, ALERT_EXPECTED, ALERT_SCORE, ALERT_REASON = range(6)
CREDITS = ALERT + 6  # each member's discounted log Bayes factor against the average
YOUNG_LENGTH = CREDITS + 2

# From GROWN_AT.
MISSES = CREDITS + MEMBERS  # for each member, the values in a row that it has had to clip
NEXT_PARDON = MISSES + MEMBERS  # the `n` from which a wild value may be set aside as a glitch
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
SHARED_LENGTH = VOTES + 2

# Call.forecasts has a row for each member. One that cannot forecast has a scale of NaN or 0.
CENTRE, SCALE, DOF, OF_LOG, LOG_DENSITY, WEIGHT = range(6)  # OF_LOG: 1 if it forecasts ln(value)

# Call.notes: what predicting an event leaves for learning it.
MODELLED = 0  # the value on the scale of the grown members, as the mixture takes it
LOG_VALUE = 1  # NaN unless the value is positive
TIME = 2
RAW_P_VALUE = 3  # before calibration
GAP = 4  # of TAME from the value that is usual at this time of day or week, or NaN
TAME = 5  # the value, pulled in if it is far outside the key's range
GLITCH = 6  # 1 if the members are not to learn it
OWN_SURPRISE = 7  # -ln p
EVIDENCE = 8  # the score, before what has been reported is taken off
REASON = 9
EXPLAINED = 10  # 1 if any surprise is a daily routine, or the end of an incident
OUT_OF_HOURS = 11  # a surprise for the time of day alone
UNRULY = 12  # 1 if GAP is often large at this time
NOTES = 13


class Call(NamedTuple):
    prior: gaussian.Nig
    log_prior: gaussian.Nig
    shared: Floats  # empty unless the prior is pooled
    may_log: bool  # false if the values are logs already
    daily: bool
    weekly: bool
    threshold: float  # of the score
    side: float
    values: Floats
    times: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    score: Floats
    alert: Bools
    forecasts: Floats
    notes: Floats
    scratch: mixture.Scratch
