"""Every tuned constant of `auto`, with its reason. docs/benchmarks/auto.md says how they were set.

A spread is a mean absolute deviation: 0.8 of a Normal's standard deviation. A memory is the count
at which an average stops growing and starts to forget. Evidence is in nats.
"""

# Spans, in events.
SHORT = 5.0  # outlasts a lone spike
MEDIUM = 24.0  # shows a shift of 1.5 standard deviations; as many calm events end an episode
LONG = 100.0  # shows a drift of a third of one
YOUTH = 48.0  # most keys of a large fleet stay under it, and small; also the weight of a prior
SPREAD_MEMORY = 500.0  # a faster spread hides incidents that build up
SHAPE_MEMORY = 3000.0  # leaves about 20 events in a tail
RECORD_MEMORY = 65536.0  # over six weeks of minutes, so that a record outlasts a month's cycle

# The usual self.
KNEE = 0.05  # of a typical value: the scale is a logarithm above it, and linear down to zero
CLIP = 5.0  # spreads that one value can count for, which a Normal passes once in 15,000
LEVEL_DAYS = 3.0  # the level's memory: longer than a weekend
SEASON_MEMORY = 6.0  # visits to a slot
SLOT_FLOOR = 0.8  # of the typical spread; a slot under it is likelier lucky than quiet
SLOT_TRUST = 0.35  # of the errors in a slot with few events, which are often large by chance

# The forecast.
STICKINESS = 0.1  # of the mixture's weights that follows the last event, as incidents go on
LEAD = 7.0  # the most that a textbook model has: the mixture can take over in two events

# The detectors.
SHARING = 1.4  # ln 4: they overlap, so together they alert about as often as four would
DOUBT = 4.0  # of the mixture's far p-values, which real streams reach too often
TAIL_SHARE = 0.007  # where the extrapolated tail starts; incidents seldom fill as much
TAIL_SHAPE = 0.1  # real tails are this much heavier than their bodies suggest
TAIL_DOUBT = 1.5  # and heavier again by this over the root of the events seen
HEAVIEST = 0.55  # shape: beyond it, no incident would be large enough
HABIT_SHARE = 0.0008  # lone spikes that come more often than this are a habit
HABIT_COUNT = 3.0  # once there have been this many more
RECORD_MARGIN = 0.14  # of its range, by which a plain value or their average must leave it
SHIFT_MARGIN = 0.5  # the same for the other charts, which real keys wander further on
RECORD_SLOPE = 20.0  # evidence for each further width of the range, as for a Normal
FALL = 1.5  # the fall that is tested for, in logs: to about a fifth
FALL_CAP = 3.5  # evidence from one event, so that a fall takes four
CALM = 6.0  # evidence under which an event is calm, as 399 in 400 of a healthy key's are
