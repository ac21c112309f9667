"""Every tuned constant of `auto`, with its reason. docs/benchmarks/auto.md says how they were set.

A spread is a mean absolute deviation: 0.8 of a Normal's standard deviation. A memory is the count
at which an average stops growing and starts to forget. Evidence is in nats.
"""

# Spans, in events.
SHORT = 5.0  # outlasts a lone spike
MEDIUM = 24.0  # shows a shift of 1.5 standard deviations; as many calm events end an episode
LONG = 100.0  # shows a drift of a third of one
YOUTH = 48.0  # most keys of a large fleet stay under it, and small; also the weight of a prior
SPREAD_MEMORY = 800.0  # a faster spread hides incidents that build up
SHAPE_MEMORY = 2800.0  # leaves about 20 events in a tail
RECORD_MEMORY = 140_000.0  # three months of minutes, so that a record outlasts a month's cycle

# The usual self.
KNEE = 0.04  # of a typical value: the scale is a logarithm above it, and linear down to zero
CLIP = 5.0  # spreads that one value can count for, which a Normal passes once in 15,000
LEVEL_DAYS = 3.5  # the level's memory: longer than a weekend
SEASON_MEMORY = 6.0  # visits to a slot
SLOT_FLOOR = 0.9  # of the typical spread; a slot under it is likelier lucky than quiet
SLOT_TRUST = 0.3  # of the errors in a slot with few events, which are often large by chance

# The forecast.
STICKINESS = 0.1  # of the mixture's weights that follows the last event, as incidents go on
LEAD = 7.0  # the most that a textbook model has: the mixture can take over in two events

# The detectors.
SHARING = 1.4  # about ln 4: they overlap, so together they alert about as often as four would
DOUBT = 4.3  # of the mixture's far p-values, which real streams reach too often
TAIL_SHARE = 0.0075  # where the extrapolated tail starts; incidents seldom fill as much
TAIL_SHAPE = 0.11  # real tails are this much heavier than their bodies suggest
TAIL_DOUBT = 1.9  # and heavier again by this over the root of the events seen
HEAVIEST = 0.48  # shape: beyond it, no incident would be large enough
HABIT_SHARE = 0.00085  # lone spikes that come more often than this are a habit
HABIT_COUNT = 4.0  # once there have been this many more
RECORD_MARGIN = 0.16  # of its range, by which a plain value or their average must leave it
SHIFT_MARGIN = 0.47  # the same for the other charts, which real keys wander further on
RECORD_SLOPE = 23.0  # evidence for each further width of the range, as for a Normal
FALL = 1.55  # the fall that is tested for, in logs: to about a fifth
FALL_CAP = 3.3  # evidence from one event, so that a fall takes four
CALM = 6.7  # evidence under which an event is calm, as all but 1 in 800 of a healthy key's are
