"""A daemon with a model of every family, and a client for it."""

import json
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from testbed.running import running, until
from tests.seeds import numpy_rng

AWKWARD = [
    '<img src=x onerror="document.title=1">',
    "[bold red]x[/] :smile:",
    "\x1b]0;x\x07\x1b[2J\x9b",
    'a "b"\\\nc',
    "=1+1",
    "a&b=c#d/é+ %41",
]

MODELS = """
state: state.db
checkpoint_every: 100ms
emit: none
models:
  beta: {family: beta, value: failed, export_keys: {alerting: true}}
  binomial: {family: beta, value: count, trials: trials}
  poisson: {family: poisson, value: count}
  normal: {family: normal, value: x, export_keys: {alerting: true}}
  logged: {family: normal, value: size, transform: log, prior: {mean: 1, sd: 1, strength: 3}}
  auto: {family: auto, value: y}
  gmm: {family: gmm, value: y}
  plane: {family: gmm, value: [x, y]}
  categorical: {family: categorical, value: side}
  classifier: {family: classifier, value: [x, y], label: side}
  line: {family: classifier, value: y, label: side}
  network: {family: network, key: [], nodes: {side: [], failed: [side]}}
"""
NAMES = re.findall(r"^  (\w+):", MODELS, re.MULTILINE)


EXTREMES = {
    "huge": [1e100, -1e100, 1e99, 3e99],
    "tiny": [1e-300, 2e-300, 0, 5e-324],
    "offset": [1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.3],
    "adjacent": [1.0, 1.0 + 2**-52],
    "spike": [*[0.0] * 99, 9999.0],
}


def events():
    """Key `a` ends on an outlier; `once` and `constant` are too plain to have a spread."""
    random = numpy_rng(1)

    def draw(key):
        left = random.random() < 0.6
        return {
            "key": key,
            "failed": bool(random.random() < (0.1 if key == "a" else 0.3)),
            "count": int(random.poisson(4)),
            "trials": 40,
            "x": random.normal(10 if left else 13, 1),
            "y": random.normal(50 if left else 80, 5),
            "size": random.lognormal(2, 0.5),
            "side": "left" if left else AWKWARD[0],
        }

    made = [draw(key) for key in ["a", "b"] * 400 + AWKWARD * 3 + ["once"]]
    for key, values in EXTREMES.items():
        counts = {"count": 10**9, "trials": 10**9} if key == "huge" else {"count": 0}
        made += [draw(key) | counts | {"x": x, "y": x, "size": abs(x) or 1} for x in values]
    return [*made, *[draw("constant")] * 5, draw("a") | {"x": 22.5, "y": 130.0}]


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def request(self, path, body=None, method=None, headers=(), **parameters):
        """The response has `.body`."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=180)) as connection:
            target = f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path
            method = method or ("GET" if body is None else "POST")
            connection.request(method, target, body, dict(headers))
            response = connection.getresponse()
            response.body = response.read()
        return response

    def get(self, path, status=200, **parameters):
        response = self.request(path, **parameters)
        assert response.status == status, response.body
        return json.loads(response.body)

    def metric(self, name, **labels):
        """Return the matching samples' values, by their `key` label."""
        families = text_string_to_metric_families(self.request("/metrics").body.decode())
        return {
            sample.labels.get("key"): sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"streamer_{name}" and labels.items() <= sample.labels.items()
        }

    def value(self, name, **labels):
        return self.metric(name, **labels).get(None)


@contextmanager
def served(*arguments, listen="0", **options):
    """Yield a client of the command once it is ready. The client's `.daemon` is the process."""
    with running(*arguments, "--listen", listen, **options) as daemon:
        until(lambda: "serving on" in daemon.log or daemon.process.poll() is not None)
        found = re.search(r"serving on \S+:(\d+)", daemon.log)
        assert found, daemon.log
        client = Client(int(found[1]))
        client.daemon = daemon
        until(lambda: client.request("/readyz").status == 200)
        yield client


def feed(client, events):
    total = client.value("events_total") + len(events)
    client.daemon.send(events)
    until(lambda: client.value("events_total") == total)
