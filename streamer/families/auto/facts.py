"""One event, as the forecasts leave it for the detectors and for learning."""

from streamer.state.layout import Float, Layout


class Facts(Layout):
    """The first four are in the value's own units, and the rest on the key's scale."""

    value = Float()
    move = Float()  # the size of its change from the last
    step = Float()  # to which values are rounded
    stretch = Float()  # of one unit of the key's scale, at this value
    modelled = Float()
    floor = Float()  # the least spread that rounding leaves
    effect = Float()  # of the season
    gap = Float()  # from the usual value
    gap_spread = Float()
    error = Float()  # of the forecast
    error_spread = Float()
    usual_error = Float()  # the same, but for an episode that has settled
    volatility = Float()  # of errors at this time of day, as a multiple of the key's
