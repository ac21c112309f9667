"""The compose file's parts as plain processes: feeder, Kafka, streamer and Prometheus."""

import json
import re
import runpy
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from kafka import KafkaProducer

from testbed import running
from tests.deploy import DEPLOY
from tests.seeds import python_rng
from tests.tools import passes, tool

FEEDER = runpy.run_path(str(DEPLOY / "compose/feeder.py"))
VARIABLES = {"$job": "streamer", "$model": ".*", "$__rate_interval": "1m"}


def get(where, path):
    with build_opener(ProxyHandler({})).open(f"http://{where}{path}", timeout=30) as response:
        return response.read().decode()


def answers(where, path):
    with suppress(OSError):
        return get(where, path)


def query(prometheus, expression):
    answer = json.loads(get(prometheus, "/api/v1/query?" + urlencode({"query": expression})))
    return [series for series in answer["data"]["result"] if series["value"][1] != "NaN"]


def firing(prometheus):
    alerts = json.loads(get(prometheus, "/api/v1/alerts"))["data"]["alerts"]
    return [alert for alert in alerts if alert["state"] == "firing"]


@contextmanager
def scraping(target):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    Path("prometheus.yml").write_text(yaml.dump(config))
    where = f"127.0.0.1:{running.free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", "--log.level=error"]
    with subprocess.Popen([tool("prometheus"), *flags, f"--web.listen-address={where}"]) as server:
        try:
            running.until(lambda: answers(where, "/-/ready"))
            yield where
        finally:
            server.kill()


@pytest.fixture
def stack(topics):
    """Yield streamer's address, Prometheus's, and a function that sends requests."""
    config = yaml.safe_load((DEPLOY / "compose/streamer.yaml").read_text())
    listen, requests = f"127.0.0.1:{running.free_port()}", topics.create("requests")
    config |= {"state": "state.db", "listen": listen, "checkpoint_every": "500ms"}
    config["kafka"] = {
        "bootstrap_servers": [topics.address],
        "topics": [requests],
        "group_id": topics.prefix,
        "output_topic": topics.create("alerts"),
    }
    Path("streamer.yaml").write_text(yaml.dump(config))
    environment, chance = running.environment(STREAMER_TOKEN="made-up-for-tests"), python_rng()
    with (
        running.running("run", "--config", "streamer.yaml", env=environment) as daemon,
        scraping(listen) as prometheus,
        closing(KafkaProducer(bootstrap_servers=topics.address)) as producer,
    ):
        running.until(lambda: answers(listen, "/readyz") or daemon.process.poll() is not None)
        assert daemon.process.poll() is None, daemon.log

        def feed(count, incident):
            FEEDER["send"](producer, requests, chance, count, incident)

        yield listen, prometheus, feed


def test_a_jump_in_errors_fires_a_rule_that_names_the_route_and_fills_the_dashboard(stack):
    listen, prometheus, feed = stack
    running.until(lambda: query(prometheus, "streamer_events_total"))
    feed(5000, incident=False)
    running.until(lambda: query(prometheus, "min_over_time(streamer_events_total[3s]) == 5000"))
    assert [alert for alert in firing(prometheus) if alert["labels"]["model"] == "errors"] == []

    feed(500, incident=True)
    (alert,) = running.until(
        lambda: [alert for alert in firing(prometheus) if alert["labels"]["model"] == "errors"]
    )
    assert alert["labels"]["alertname"] == "StreamerKeyAlerting"
    assert alert["labels"]["key"] == "/checkout"
    assert "/checkout" in alert["annotations"]["summary"]

    assert passes("promtool", "check", "metrics", input=get(listen, "/metrics")) == ""
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    empty = [target["expr"] for panel in panels for target in panel["targets"]]
    for variable, value in VARIABLES.items():
        empty = [expression.replace(variable, value) for expression in empty]
    # A rule over a misspelled metric would pass its own cases, and never fire.
    empty += set(re.findall(r"streamer_\w+", (DEPLOY / "prometheus/rules.yaml").read_text()))
    deadline = time.monotonic() + 30
    while empty := [expression for expression in empty if not query(prometheus, expression)]:
        assert time.monotonic() < deadline, empty
        feed(10, incident=True)
        time.sleep(0.5)
