from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import streamer
from streamer.cli.plot import plot
from testbed import running
from tests.seeds import numpy_rng

KEY = r"$\frac{ <script> & $"
RANDOM = numpy_rng()
LABELS = RANDOM.choice(["_red", "$green$"], 300)
POINTS = RANDOM.normal(size=(300, 2)) + 5 * (LABELS == "_red")[:, None]


def texts(path):
    return [node.text for node in ElementTree.parse(path).findall(".//{*}text")]


@pytest.mark.parametrize(
    ("settings", "columns", "at", "expected"),
    [
        ({"family": "beta"}, {"value": LABELS == "_red"}, "true", "posterior"),
        ({"family": "poisson"}, {"value": RANDOM.poisson(4, 300)}, "12", "value 12"),
        ({"family": "auto"}, {"value": POINTS[:, 0]}, "1e9", "value 1e+09, off the scale"),
        ({"family": "normal", "transform": "log"}, {"value": np.exp(POINTS[:, 0])}, "3", "100"),
        ({"family": "normal"}, {"value": np.ones(300)}, "1", "It is 1, with no spread so far."),
        ({"family": "gmm"}, {"value": POINTS}, "1,2", "component 2"),
        ({"family": "categorical"}, {"value": LABELS}, "blue", "not seen"),
        ({"family": "classifier"}, {"value": POINTS, "label": LABELS}, "1,2", "_red, "),
        (
            {"family": "network", "nodes": {"colour": []}},
            {"colour": LABELS},
            "colour=_red",
            "$green$",
        ),
    ],
)
def test_each_family_is_drawn_and_text_stays_text(settings, columns, at, expected):
    model = streamer.Model(name="model", **settings)
    model.update(columns | {"key": [KEY] * 300})
    model.save("streamer.db")
    result = CliRunner().invoke(
        plot, ["model", KEY, "--at", at, "-o", "a.svg"], catch_exceptions=False
    )
    assert result.exit_code == 0
    drawn = texts("a.svg")
    assert any(KEY in text for text in drawn)
    assert any(text.startswith(expected) for text in drawn), drawn


def test_a_running_daemon_is_drawn_as_its_state_is():
    port = running.free_port()
    with running.running("run", "--family", "categorical", "--listen", port) as daemon:
        daemon.predict({"key": "a", "value": "red"})
        asked = "plot", "value", "a", "--at", "blue", "-o"
        running.streamer(*asked, "live.svg", "--url", f"http://127.0.0.1:{port}")
        daemon.stop()
    running.streamer(*asked, "saved.svg")
    assert texts("live.svg") == texts("saved.svg")


def test_files_and_mistakes():
    running.streamer("run", "--family", "beta", "--no-key", stdin=[{"value": True}])
    running.streamer("plot", "value", "-o", "a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "no key" in running.streamer("plot", "value", "b", "-o", "b.png", status=1).log
    assert "cannot write" in running.streamer("plot", "value", "-o", "no/a.png", status=1).log
    assert ".svg" in running.streamer("plot", "value", "-o", "a.txt", status=2).log
    assert "--incident" in CliRunner().invoke(plot, ["-o", "a.png"]).output


@pytest.mark.parametrize("time", [{"time": "time", "timezone": "Asia/Tokyo"}, {}])
def test_a_timeline_and_an_incident_are_drawn_in_the_models_zone(time):
    model, minutes = streamer.Model("normal", name="load", **time), np.arange(300)
    values = RANDOM.uniform(9, 11, 300) + 50 * (minutes >= 295)
    model.update(
        key=[KEY] * 300, value=values, **{"time": 1704067200 + 60 * minutes} if time else {}
    )
    model.save("streamer.db")
    [incident] = model.incidents()

    def drawn(*arguments):
        result = CliRunner().invoke(plot, [*arguments, "-o", "a.svg"], catch_exceptions=False)
        assert result.exit_code == 0
        return {*texts("a.svg")}

    # The fault is at 04:55 UTC.
    shared = {
        "value",
        "actual",
        "usual",
        "incident",
        *(["Asia/Tokyo", "13:50"] if time else ["the key's events"]),
    }
    assert shared | {"The next value"} <= (of_key := drawn("load", KEY))
    assert ("forecast" in of_key) == bool(time)
    assert shared | {incident["why"]} <= drawn("--incident", incident["id"])


def test_letters_that_the_font_lacks_are_told_once():
    running.streamer("run", "--family", "beta", stdin=[{"key": "日本", "value": 1}])
    log = running.streamer("plot", "value", "日本", "-o", "key.png").log
    assert log.count("the font lacks") == 1 and "Glyph" not in log
