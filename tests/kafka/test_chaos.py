"""The short form of `python -m benchmarks.chaos`: each kind of fault once."""

from testbed.kafka.chaos import run_chaos


def test_a_cluster_counts_and_predicts_each_event_exactly_once(broker, tmp_path):
    report = run_chaos(broker, tmp_path, seed=1, events=100_000, faults=5, clustered=True)
    assert report["predictions"] == 99_900


def test_one_instance_learns_each_event_once_and_misses_no_prediction(broker, tmp_path):
    report = run_chaos(broker, tmp_path, seed=1, events=50_000, faults=4, clustered=False)
    assert report["predictions"] == 49_950
