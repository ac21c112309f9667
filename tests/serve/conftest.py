from contextlib import ExitStack, chdir

import pytest

from testbed.running import sql, until
from tests.serve.helpers import MODELS, events, feed, served


@pytest.fixture(scope="package")
def live(tmp_path_factory):
    """A client of a daemon that has learned `events()`. Its `.state` is the checkpoint."""
    folder = tmp_path_factory.mktemp("live")
    (folder / "models.yaml").write_text(MODELS)
    with ExitStack() as stack:
        with chdir(folder):
            client = stack.enter_context(served("run", "--config", "models.yaml"))
        feed(client, events())
        client.state = folder / "state.db"
        until(lambda: sql(client.state, "SELECT n FROM posterior_network") == [(len(events()),)])
        yield client
