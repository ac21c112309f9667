from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamer.config.daemon import Config, load
from streamer.config.models import Definition
from streamer.errors import ConfigError
from streamer.families import FAMILIES, family_class

CLEAN = """\
time: ts
keep: [id]
models:
  errors: {family: beta, key: [on, no], value: status, true_when: ">= 500", half_life: 1h}
  latency:
    family: gmm
    where: {method: GET, code: [200, 204]}
    alert_below: 1e-4
"""


def read(text, flags=None, **model_flags):
    path = Path("c.yaml")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(path, flags or {}, model_flags)


def plain(config):
    return [definition.to_plain() for definition in config.definitions]


def test_scalars_take_the_type_of_their_setting():
    errors, latency = plain(read(CLEAN))
    assert errors["key"] == ["on", "no"]
    assert errors["half_life"] == "1h"
    assert latency["alert_below"] == 1e-4
    assert latency["where"] == {"method": ["GET"], "code": ["200", "204"]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding):
    assert plain(read(CLEAN.replace("\n", "\r\n").encode(encoding))) == plain(read(CLEAN))


def test_flags_override_the_file_and_anchors_merge():
    text = "emit: none\nmodels:\n  a: &a {family: normal, key: x}\n  b: {<<: *a, key: y}"
    config = read(text, {"emit": "alerts"}, name="b", half_life="50")
    assert config.emit == "alerts"
    assert [(m["family"], m["key"], m["half_life"]) for m in plain(config)] == [
        ("normal", ["x"], None),
        ("normal", ["y"], 50),
    ]


def test_the_environment_fills_in_text(monkeypatch):
    monkeypatch.setenv("PASSWORD", "1234")
    client = "{sasl_plain_password: '${PASSWORD}', ssl_check_hostname: false}"
    text = f"kafka: {{bootstrap_servers: h, topics: t, client: {client}}}\nmodels: {{a: }}"
    assert read(text).kafka.client == {"sasl_plain_password": "1234", "ssl_check_hostname": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models:\n  a:\n    half_live: 1h", "c.yaml:3: unknown setting 'half_live'.*'half_life'"),
        ("model: {a: {}}", "did you mean 'models'"),
        ("models: {a: {family: gaussian}}", "unknown family"),
        ("models: {a: {alert_below: 2}}", "above 0 and below 1"),
        ("models: {a: {alert_below: .nan}}", "must be a number"),
        ("models: {a: {half_life: 1h}}", "needs `time`"),
        ("models: {a: {half_life: -3}}", "duration"),
        ("models: {a-b: {}}", "cannot name a model"),
        ("models: {a: {}, A: {}}", "letter case"),
        ("models:\n  a: {}\n  a: {}", "c.yaml:3: 'a' is already set at c.yaml:2"),
        ("models:\n\ta: {}", "indent with spaces"),
        ("models:\n  a:\n    true_when: >= 500", "in quotes"),
        ("models:\n  a:\n    true_when: != 200", "in quotes"),
        ("token: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("memory: 512\nmodels: {a: {}}", "512MB"),
        ("listen: host\nmodels: {a: {}}", "HOST:PORT"),
        ("a: &a [*a]", "nested too deeply"),
        ("", "no `models`"),
        ("- a", "mapping"),
        (b"keep: caf\xe9", "UTF-8"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_syntax_error_does_not_quote_a_secret():
    with pytest.raises(ConfigError) as error:
        read('token: "hunter2\nmodels: {}')
    assert "hunter2" not in str(error.value)


def test_definitions_survive_storage():
    for definition in read(CLEAN).definitions:
        stored = Definition.from_json(definition.name, definition.to_json())
        assert stored.family.settings == definition.family.settings
        assert definition.conflicts(stored) == []


NAMES = sorted(
    {*Config.__struct_fields__, "mean", "strength", "alpha", "beta", "sd", "shape", "rate", "x"}
    | {name for family in FAMILIES for name in family_class(family).settings_type.__struct_fields__}
)
VALUES = st.recursive(
    st.sampled_from(["1h", "pooled", "log", ">= 1", "auto", 0, 1, 0.5, 1e308, 10**400, None, True])
    | st.floats()
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3)
    ),
    max_leaves=5,
)
SECTIONS = st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=1)


@settings(deadline=None, max_examples=600, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(sorted(FAMILIES)),
    SECTIONS,
    st.just({}) | SECTIONS,
    st.just(b"") | st.binary(max_size=6),
)
def test_any_config_loads_or_is_refused(family, model, top, noise):
    text = yaml.safe_dump({"models": {"m": {"family": family} | model}} | top).encode() + noise
    try:
        config = read(text)
    except ConfigError as error:
        assert len(str(error).splitlines()) <= 2
        return
    for definition in config.definitions:
        assert "NaN" not in (stored := definition.to_json()) and "Infinity" not in stored
        assert Definition.from_json("m", stored).conflicts(definition) == []


def test_no_key_reaches_the_metrics_unless_the_config_asks():
    export = plain(read(CLEAN))[0]["export_keys"]
    assert (export["keys"], export["top"], export["alerting"]) == ([], 0, False)
