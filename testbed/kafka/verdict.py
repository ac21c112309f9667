"""Compare all that a run through faults wrote with what an undisturbed run writes."""

import subprocess
from collections import Counter

import orjson

from testbed.running import COMMAND, environment

PREDICTED = ("key", "value", "n", "predicted", "log_prob", "p_value", "alert")


def command(folder, *arguments):
    options = {"cwd": folder, "env": environment(), "capture_output": True}
    done = subprocess.run([*COMMAND, *arguments], **options)
    assert done.returncode == 0, done.stderr.decode()
    return map(orjson.loads, done.stdout.splitlines())


def verify(chaos, events):
    """Raise unless every event was predicted and learned as in a calm run; return the counts."""
    (calm := chaos.folder / "calm").mkdir()
    (calm / "in.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    (calm / "config.yaml").write_bytes(orjson.dumps(chaos.settings))
    flags = "in.jsonl", "--config", "config.yaml"
    expected = {it["id"]: [it[f] for f in PREDICTED] for it in command(calm, "run", *flags)}
    posteriors = {it["key"]: it for it in command(calm, "export", "m")}

    seen, roaming = Counter(), set()
    for message in chaos.topics.read(chaos.topics.name("out")):
        prediction = orjson.loads(message.value())
        seen[prediction["id"]] += 1
        if prediction["key"].startswith("fixed"):
            assert [prediction[f] for f in PREDICTED] == expected[prediction["id"]], prediction
        else:
            roaming.add((prediction["key"], prediction["n"]))
    assert seen.keys() == expected.keys(), f"{len(expected.keys() - seen.keys())} are missing"
    dead = Counter(
        orjson.loads(orjson.loads(message.value())["record"])["id"]
        for message in chaos.topics.read(chaos.topics.name("dead"))
    )
    assert dead.keys() == set(range(999, len(events), 1000))
    repeats = seen.total() - len(seen)
    if chaos.clustered:
        assert (repeats, dead.total()) == (0, len(dead))
        assert roaming == {(k, n) for k, _, n, *_ in expected.values() if k.startswith("roam")}

    # A cluster is asked from an empty disk, so that the changelog alone answers.
    folder = chaos.folder if chaos.clustered else chaos.processes[0].folder
    found = {it["key"]: it for it in command(folder, "export", "m", "--config", chaos.config)}
    assert found.keys() == posteriors.keys()
    for key, posterior in posteriors.items():
        if key.startswith("fixed"):
            assert found[key] == posterior
        else:
            assert found[key]["n"] == posterior["n"]
            assert abs(found[key]["mean"] - posterior["mean"]) < 1e-9

    logs = "".join(path.read_text() for path in chaos.folder.glob("*.log"))
    assert "Traceback" not in logs
    rollbacks = logs.count("going back to the last commit")
    return {"predictions": len(seen), "repeated": repeats, "rollbacks": rollbacks}
