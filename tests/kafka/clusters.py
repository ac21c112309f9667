"""A cluster's topics and config, its events, and what one process makes of the same."""

import json
import re
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from testbed.kafka.helpers import wait_until
from testbed.running import running, streamer
from tests.seeds import python_rng

NORMAL = {"family": "normal"}
EXPIRING = {"time": "at", "models": {"m": NORMAL | {"expire_after": "1h"}}}
MODES = {
    "alone": {"changelog_topic": None},
    "routed": {},
    "partly routed": {"partitioned_by_key": True},
}


class Cluster:
    def __init__(self, topics, partitions=3):
        self.topics, self.sent = topics, []
        self.input, self.output = topics.create("in", partitions), topics.create("out", 2)
        self.kafka = {
            "bootstrap_servers": topics.address.split(","),
            "topics": [self.input],
            "group_id": topics.prefix,
            "output_topic": self.output,
            "changelog_topic": topics.name("state"),
            "commit_every": "20ms",
            "partitioned_by_key": False,
        }
        self.configure()

    def configure(self, kafka=(), **settings):
        config = {"kafka": self.kafka | dict(kafka), "models": {"m": NORMAL}} | settings
        Path("c.yaml").write_text(json.dumps(config))

    def send_by_key(self, events, **producer):
        self.sent += events
        records = [{"value": json.dumps(it), "key": it["key"]} for it in events]
        self.topics.fill(self.input, records, self.topics.producer(**producer))

    def send(self, events):
        """Events keep their order, on a partition that is not their key's shard as a rule."""
        self.sent += events
        self.topics.fill(self.input, [{"value": json.dumps(it), "partition": 0} for it in events])

    def spread(self, events):
        """Each key keeps to one partition, of as many as there now are."""
        self.sent += events
        size = wait_until(lambda: self.topics.size(self.input))  # a broker may not know it yet
        places = (int(it["key"].partition(":")[2]) % size for it in events)
        records = zip(map(json.dumps, events), places, strict=True)
        self.topics.fill(self.input, [{"value": text, "partition": n} for text, n in records])

    @contextmanager
    def instance(self, state, *flags):
        """Start one, and wait until it is at work."""
        with running("run", "--config", "c.yaml", "--state", state, *flags) as started:
            wait_until(lambda: re.search("holding|reading", started.log) or started.process.poll())
            assert started.process.poll() is None, started.log
            yield started

    def await_predictions(self, count, seconds=120):
        wait_until(lambda: len(self.predictions()) >= count, seconds)

    def assert_each_event_counted_once(self):
        numbered = sorted((it["key"], it["n"]) for it in self.predictions())
        counts = Counter(event["key"] for event in self.sent)
        assert len(numbered) == len(self.sent), f"{len(numbered)} predictions of {len(self.sent)}"
        assert numbered == sorted((key, n) for key in counts for n in range(counts[key]))
        assert {key: it["n"] for key, it in self.export().items()} == counts

    def __call__(self, *arguments, **options):
        return streamer(*arguments, "--config", "c.yaml", **options)

    def run(self, *flags, **options):
        return self("run", "--stop-at-end", *flags, **options)

    def export(self, model="m"):
        return {line["key"]: line for line in self("export", model).lines}

    def predictions(self):
        return [json.loads(message.value()) for message in self.topics.read(self.output)]


def get(process, path):
    url = wait_until(lambda: re.search(r"serving on (\S+)", process.log))[1]
    try:
        with urlopen(url + path) as response:
            return response.read().decode()
    except HTTPError as error:
        return f"{error.code} {error.read().decode()}"


def events(count, keys=20, seed=0):
    rng = python_rng(seed)
    return [{"key": f"k:{rng.randrange(keys)}", "value": rng.gauss(0, 1)} for _ in range(count)]


def ticking(minutes, keys):
    """Return an event of each key for each of these minutes."""
    return [
        {"key": f"k:{key}", "value": minute % 7, "at": 1.7e9 + minute * 60}
        for minute in minutes
        for key in range(keys)
    ]


def alone(sent, models, **settings):
    """Return the predictions of one process that reads these events from stdin."""
    Path("alone.yaml").write_text(json.dumps({"models": models, **settings}))
    return streamer("run", "--config", "alone.yaml", "--state", "alone.db", stdin=sent).lines


def exported_alone(model="m"):
    return {it["key"]: it for it in streamer("export", model, "--state", "alone.db").lines}


def comparable(predictions):
    place = ("line", "topic", "partition", "offset")
    kept = ({name: it[name] for name in it if name not in place} for it in predictions)
    return sorted(kept, key=lambda it: (it["model"], it["key"], it["n"]))
