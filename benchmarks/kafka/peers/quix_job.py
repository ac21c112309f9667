"""streamer's `normal` job in Quix Streams. Arguments: servers, input, output, guarantee, folder."""

import math
import sys

from quixstreams import Application, message_context
from scipy.special.cython_special import stdtr


def predict_then_learn(event, state):
    value = event["value"]
    n, mean, scatter = state.get("normal", (0, 0.0, 0.0))
    log_prob = p_value = None
    if n >= 2 and scatter:
        spread = scatter * (1 + 1 / n)
        ratio = (value - mean) ** 2 / spread
        peak = math.lgamma(n / 2) - math.lgamma((n - 1) / 2) - 0.5 * math.log(math.pi * spread)
        log_prob = peak - n / 2 * math.log1p(ratio)
        p_value = 2 * stdtr(n - 1.0, -math.sqrt(ratio * (n - 1)))
    new_mean = mean + (value - mean) / (n + 1)
    state.set("normal", (n + 1, new_mean, scatter + (value - mean) * (value - new_mean)))
    place = message_context()
    return {
        "model": "value",
        "key": event["key"],
        "topic": place.topic,
        "partition": place.partition,
        "offset": place.offset,
        "value": value,
        "n": n,
        "predicted": mean,
        "log_prob": log_prob,
        "p_value": p_value,
        "alert": p_value is not None and p_value < 1e-4,
    }


if __name__ == "__main__":
    servers, source, output, guarantee, folder = sys.argv[1:]
    app = Application(
        broker_address=servers,
        consumer_group=output,
        auto_offset_reset="earliest",
        processing_guarantee=guarantee,
        commit_interval=5.0 if guarantee == "at-least-once" else 1.0,
        state_dir=folder,
        loglevel="WARNING",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
    )
    events = app.dataframe(app.topic(source))
    events.apply(predict_then_learn, stateful=True).to_topic(app.topic(output))
    app.run()
