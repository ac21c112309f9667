"""Every tuned constant of the model of counts, with its reason.

Sizes are in logs of the rate, so 0.1 is about 10%. A memory is the count at which an average stops
growing and starts to forget. Evidence is in nats.
"""

from streamer.time.zones import DAY, HOUR

LEAST_RATE = 1e-12  # which keeps logs finite

# The seasons.
SEASONAL_FROM = 64.0  # events: fewer show no season, and most keys of a large fleet stay small
DAY_MEMORY, WEEK_MEMORY = 14, 6  # samples of a slot: two whole weeks, and a holiday's sixth
LEVEL_MEMORY = 3 * DAY  # follows growth, and outlasts an odd day
FIRST_CONTRAST, LEAST_CONTRAST = 0.3, 0.005  # variance between slots, until it is known and after
DISTINCT = 4.0  # evidence that a slot differs, which chance gives to about one in a week's 168
BEND = 0.15  # the error of a straight line through a slot, for each unit by which the profile bends

# What has not been seen yet.
FIRST_DAY_SLOPE = 0.6  # an hour: a morning's rise
TRACKED = 0.04  # the drift keeps within about this of a slope that is uncertain
MOST_BIAS = 1.5  # a weekend at a twentieth is then two standard deviations
KNOWN_SLOPE_BIAS = 0.15  # of the change between known hours, which a line only approximates
BRIEF, LIGHT = 48.0, 1000.0  # windows and events: a key that leaves with fewer may be transient
ANY_JUMP = 10.0  # the size of its fall, or of a rise at a new time
WEEKEND_JUMP = 0.7  # of a first weekend: a halving
PROFILE_JUMP = 0.12  # of the profile's error where it steps, which is a fifth of a halving
FIRST_BURST = 0.75 * HOUR  # a key may be first seen during a job, whose end is a step too
JUMP_COST = 12.0  # each is an incident in a model of a hundred keys, but not of thousands
JUST_AN_ALERT = 9.3  # just enough to alert by default: a transient key's leaving, or a record

# The drift: variance that it gains in an hour, and about which it settles.
FIRST_DIFFUSION, LEAST_DIFFUSION = 0.1**2, 0.02**2
FIRST_SPREAD, LEAST_SPREAD = 0.2**2, 0.05**2
QUICKEST_RETURN = 4 * HOUR  # a busy morning says something of the noon
SPREAD_MEMORY = 21.0  # days
DIFFUSION_MEMORY = 30.0  # in Fisher information, which leaves an error of a fifth

# The noise.
BLOCK = 3.0  # expected events: a smaller count says little about its variance
NOISE_MEMORY = 3000.0  # blocks: two days of minutes
LEAST_ERROR = 0.01**2  # no forecast is better than 1%, however many events there are
CLIP = 16.0  # squared standard deviations that one block can count for

# The test.
TAIL_FROM = 3.0  # about one window in fifty has a run with this much evidence
TAIL_MEMORY = 500.0
TAIL_SHAPE = 0.01  # of the generalised Pareto, for a key whose mean excess is as in theory
TAIL_GROWTH = 0.08  # and more for each unit by which it is above
CHANCE = 3.0  # standard deviations of a departure that are not remembered as routine
EVEN = 0.15**2  # the relative variance within an hour that a plain slope may give
RECORD = 1.5  # times a key's highest rate is news, however much it usually varies
RECORD_FADE = 0.98  # a day
FEW = 10.0  # expected events, whose absence is as much as an alert needs
HOLD = 9.25  # evidence at which learning stops, and then at which the key is back: 1 in 10,000
SURE = 3.0  # long windows need less: one day in twenty may then end an episode early
FEWEST_CALM = 3  # windows, so that one good one does not end an outage
