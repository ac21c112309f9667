"""The Prometheus metrics. They are read when scraped, so ingestion pays almost nothing for them."""

import math
import time
from collections.abc import Iterator, Mapping
from importlib.metadata import PackageNotFoundError, version

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamer.detect.incidents import Incident
from streamer.engine.model import ShardedModel
from streamer.engine.tally import P_VALUE_BOUNDS, Tally
from streamer.query.activity import Activity
from streamer.query.overview import lifetime_tally
from streamer.serve.monitor import Monitor

# These series exist from the start, because `increase()` cannot see a counter's first step.
_REASONS = (
    "syntax",
    "type",
    "encoding",
    "not_finite",
    "limit",
    "ambiguous",
    "time",
    "range",
    "late",
)
_LIMITS = ("memory", "journal", "wal", "output")

_BATCH_SECONDS = (1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)
_CHECKPOINT_SECONDS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_PER_KEY = {
    "mean": ("posterior_mean", "The key's posterior mean."),
    "lower": ("posterior_lower", "The lower end of the mean's 95% credible interval."),
    "upper": ("posterior_upper", "The upper end of the mean's 95% credible interval."),
    "recent_rate": ("recent_rate", "The rate over the key's latest events."),
    "value": ("value", "The key's latest traced value or window."),
    "usual": ("usual", "What was usual for that value."),
    "usual_lower": ("usual_lower", "The lower end of the band that holds 99% of usual values."),
    "usual_upper": ("usual_upper", "The upper end of the band that holds 99% of usual values."),
    "alerting": ("alert_active", "1 while the key is alerting."),
}


def registry_of(monitor: Monitor) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(monitor))
    if activity := monitor.activity:
        activity.batch_took = Histogram(
            "streamer_batch_duration_seconds",
            "Time to predict and learn a batch.",
            buckets=_BATCH_SECONDS,
            registry=registry,
        ).observe
        activity.checkpoint_took = Histogram(
            "streamer_checkpoint_duration_seconds",
            "Time to write a checkpoint.",
            buckets=_CHECKPOINT_SECONDS,
            registry=registry,
        ).observe
    return registry


class _Collector(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._state = monitor, monitor.state
        try:
            self._version = version("streamer")
        except PackageNotFoundError:  # run from a checkout
            self._version = "unknown"

    def collect(self) -> Iterator[Metric]:
        yield _by(Gauge, "build_info", "Always 1.", "version", {self._version: 1})
        yield Gauge("streamer_ready", "1 while /readyz succeeds.", self._monitor.ready)
        if saved := self._state.checkpoint_time:
            yield Gauge("streamer_checkpoint_timestamp_seconds", "When state was saved.", saved)
        if self._monitor.activity:
            yield from _of_input(self._monitor.activity)
        with self._state.engine.lock:
            of_models = [*self._of_models(), *self._of_incidents()]
        yield from of_models
        yield from self._of_keys()

    def _of_models(self) -> Iterator[Metric]:
        state, live = self._state, self._monitor.activity is not None
        models = state.engine.models
        lifetime = {name: lifetime_tally(state, name) for name in models}
        tallies = {name: model.tally for name, model in models.items()} if live else lifetime

        info = Gauge("streamer_model_info", "Always 1.", labels=["model", "family"])
        for name, model in models.items():
            info.add_metric([name, model.family.name], 1)
        yield info
        observations = {name: tally.observations for name, tally in tallies.items()}
        yield _by(Counter, "observations", "Events predicted.", "model", observations)
        alerts = {name: tally.alerts for name, tally in tallies.items()}
        yield _by(Counter, "alerts", "Predictions that alerted.", "model", alerts)
        keys = {name: model.key_count for name, model in models.items()}
        yield _by(Gauge, "keys", "Keys with a posterior.", "model", keys)
        means = {name: tally.mean_log_prob for name, tally in lifetime.items()}
        yield _by(Gauge, "log_prob_mean", "Mean log_prob of all events learned.", "model", means)
        yield _p_values(tallies)
        if live:
            skipped = {name: model.skipped for name, model in models.items()}
            yield _by(Counter, "skipped", "Records with no key or no value.", "model", skipped)
            recent = {name: self._monitor.recent_log_prob(name) for name in models}
            yield _by(Gauge, "recent_log_prob_mean", "Over five minutes.", "model", recent)
            held = {name: sum(s.nbytes for s in m.shards.values()) for name, m in models.items()}
            yield _by(Gauge, "state_memory_bytes", "RAM that keys and rows take.", "model", held)

    def _of_incidents(self) -> Iterator[Metric]:
        models = self._state.engine.models
        paging = {name: _paging_incidents(model) for name, model in models.items()}
        counts = {name: len(incidents) for name, incidents in paging.items()}
        yield _by(Gauge, "incidents_open", "Open incidents that page.", "model", counts)
        stopped = {name: None in incidents for name, incidents in paging.items()}
        yield _by(Gauge, "stream_stopped", "1 while no record arrives.", "model", stopped)
        opened = {n: sum(s.ledger.total for s in m.shards.values()) for n, m in models.items()}
        if self._monitor.activity:
            opened = {name: model.incidents_opened for name, model in models.items()}
            ended = {name: model.pages_ended for name, model in models.items()}
            yield _by(Counter, "incidents_ended", "Those that paged, and ended.", "model", ended)
            live = {name: it.is_live(time.time()) for name, it in models.items() if it.shards}
            yield _by(Gauge, "model_live", "1 while it is within max_age.", "model", live)
        yield _by(Counter, "incidents", "Incidents opened, replays' too.", "model", opened)

    def _of_keys(self) -> Iterator[Metric]:
        gauges = {
            figure: Gauge(f"streamer_{name}", text, labels=["model", "key"])
            for figure, (name, text) in _PER_KEY.items()
        }
        labels = ["model", "key", "direction"]
        incidents = Gauge("streamer_incident_open", "1 while an incident pages.", labels=labels)
        for name, model in self._state.engine.models.items():
            with self._state.engine.lock:
                paging = _paging_incidents(model)
            for key, figures in self._monitor.exported(name).sample(paging).items():
                if key in paging:
                    incidents.add_metric([name, key, paging[key].direction or ""], 1)
                for figure, value in figures.items():
                    if not math.isnan(value):
                        gauges[figure].add_metric([name, key], value)
        yield from (incidents, *gauges.values())


def _paging_incidents(model: ShardedModel) -> dict[str | None, Incident]:
    ledgers = (shard.ledger for shard in model.shards.values())
    return {key: it for ledger in ledgers for key, it in ledger.open.items() if it.paged}


def _of_input(activity: Activity) -> Iterator[Metric]:
    yield Counter("streamer_events", "Records read.", activity.events)
    rejected = dict.fromkeys(_REASONS, 0) | dict(activity.rejected)
    yield _by(Counter, "rejected", "Records that a model could not use.", "reason", rejected)
    limits = dict.fromkeys(_LIMITS, 0) | dict(activity.limits_reached)
    yield _by(Counter, "limits_reached", "Times that a bound was met.", "limit", limits)
    if notify := activity.deliveries:
        yield Gauge("streamer_notify_outbox", "Incidents waiting to be told.", notify.waiting)
        yield Counter("streamer_notify_messages", "Messages delivered.", notify.messages)
        yield Counter("streamer_notify_failures", "Attempts that failed.", notify.failures)
        yield Counter("streamer_notify_dropped", "Incidents never told.", notify.dropped)
    progress = activity.progress()
    if "lag" in progress:
        yield Gauge("streamer_consumer_lag", "Kafka records not yet read.", progress["lag"])
    if "bytes_read" in progress:
        yield Counter("streamer_input_bytes", "Bytes of files or stdin.", progress["bytes_read"])


def _p_values(tallies: Mapping[str, Tally]) -> Metric:
    histogram = HistogramMetricFamily(
        "streamer_p_value", "Predictions' p-values.", labels=["model"]
    )
    bounds = [*map(floatToGoString, P_VALUE_BOUNDS), "+Inf"]
    for name, tally in tallies.items():
        counts = tally.p_value_counts()
        buckets = list(zip(bounds, [*counts, counts[-1]], strict=True))
        histogram.add_metric([name], buckets, tally.p_value_sum)
    return histogram


def _by(
    kind: type[Counter] | type[Gauge], name: str, text: str, label: str, values: Mapping[str, float]
) -> Metric:
    metric = kind(f"streamer_{name}", text, labels=[label])
    for labelled, value in values.items():
        if not math.isnan(value):
            metric.add_metric([labelled], value)
    return metric
