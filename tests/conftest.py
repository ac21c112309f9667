import os
from contextlib import closing

import pytest
from hypothesis import settings

from testbed.kafka.broker import Broker, ThreeBrokers, missing_tools
from testbed.kafka.helpers import Topics
from tests.seeds import SEED
from tests.tools import unavailable

settings.register_profile("seeded", derandomize=False, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.hypothesis_seed = SEED


def pytest_report_header():
    return f"STREAMER_TEST_SEED={SEED}"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def _java():
    if missing := missing_tools():
        unavailable(f"a real Kafka broker needs Java and Maven; not found: {', '.join(missing)}")


@pytest.fixture(scope="session")
def broker(_java, tmp_path_factory):
    """A broker of this session's own, which a test may restart or reach over TLS."""
    with Broker(tmp_path_factory.mktemp("broker")) as started:
        yield started


@pytest.fixture(scope="module")
def three_brokers(_java, tmp_path_factory):
    with ThreeBrokers(tmp_path_factory.mktemp("brokers")) as started:
        yield started


@pytest.fixture(scope="session")
def address(request):
    return os.environ.get("STREAMER_TEST_KAFKA") or request.getfixturevalue("broker").address


@pytest.fixture
def topics(address):
    with closing(Topics(address)) as made:
        yield made


@pytest.fixture
def own_topics(broker):
    with closing(Topics(broker.address)) as made:
        yield made
