"""The mixture's constants. benchmarks/accuracy/mixture_* measure what a change to one does.

Weights are often whole numbers, and values evenly spaced. A limit such as 400.5 or 3.99 is off the
round number so that rounding never decides a tie, and p-values do not depend on the units.
"""

import math

# Floating point
LIGHTEST = 1e-30  # a weight stays above this, so that its logarithm is finite
FARTHEST = 1e300  # a squared distance stays below this, so that sums of them are finite
THINNEST = 1e-10  # a column counts as collinear if others explain all but this share of it
NEGLIGIBLE = -30.0  # ln of a share of the density that no sum would notice
TIE = 1e-3  # nats; the first of two moves this close wins, whatever the rounding

# Ages, in events
WARM_UP = 64  # earlier p-values are both rough and slow
SMALL = 150  # in one dimension, so few deserve no frequent or thorough search
PATIENCE = 2.5  # and wait this many times as long for one
FEW_FOR_SPIKES = 400.5  # in fewer, a crowded slot is mostly chance
ROUGH = 500.5  # a fit to fewer deserves neither every ray nor a thorough refit
FEW_OTHERS = 8  # a column that has left its first value less often has no scale to judge by

# The prior (components.regularise)
ESTABLISHED = 4.5  # events beyond the first, from which a component's variance is worth borrowing
VARIANCE_SLACK = 300  # over events cubed: how far so few may have underestimated a variance
SHRINKAGE = 3  # correlations shrink by this times what they leave unexplained: fully up to r = 0.8

# Online EM
STALE = math.exp(1 / 16)  # a weight changes by this factor before its predictive is redone
LEAST_SHARE = 1e-4  # a smaller responsibility is not worth an update
UNEXPLAINED_NATS = 5  # past a component's usual fall, plus about 3 sigma, an event is unexplained
UNEXPLAINED_DECAY, UNEXPLAINED_LIMIT = 0.995, 2.5  # three within some 60 events suggest a new mode
REFIT_TOKEN, MOST_TOKENS = 1 / 256, 4.0  # a token bucket bounds what such refits can cost

# Refits and the table of p-values
REFIT_GROWTH, TABLE_GROWTH = 0.5, 0.25  # each is redone after this growth, so its cost is O(log n)
LEAST_WAIT = 16.0  # events between them, however short the half-life
TABLE_KEEP = 0.75  # a table is dropped once a silence leaves less of the weight than this
OVERSHOOT = 2  # components that a search may go past its best, so that one can move elsewhere
ROUNDS, ROUND = 12, 3  # the most rounds of EM, and the iterations between looks at the likelihood
CONVERGED, CONVERGED_EACH = 0.1, 3e-4  # nats, in all and for each event, that a round must gain
PROMISING = 0.1  # the share of its penalty that a 1-D split must gain at once to be pursued

# The sketch
SLOTS = 96  # in one dimension: a dozen for each of the most components that `auto` chooses
FEWEST_SLOTS = 64  # at which a sketch is compressed
LARGEST_SKETCH = 1 << 16  # floats, which bounds a row in many dimensions
FORGOTTEN = 1e-3  # the weight at which a faded slot is dropped
REACH_1D, REACH = 3.99, 1.99  # a slot takes events within this many times its variance

# Outliers: a component of one or two values knows nothing of its spread, so it reaches everywhere.
OUTLIER_EVENTS = 2.75  # in all; with more, such values are a habit of the key
OUTLIER_SHARE = 1 / 16  # of a key's weight, at most
OUTLIER_GROWTH = 1.25  # what their component may borrow before it is looked at again
OUTLIER_SWAY = 4.0  # a p-value over this many times their share owes them little
OVERLAPPING = 0.01  # a component with this much overlap is a piece of a shape, and not a mode
ORDINARY = 3  # sigma, within which a field's value alone is no reason for an alert
