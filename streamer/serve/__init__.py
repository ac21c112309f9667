"""Metrics, the query API and the page, over live or checkpointed state."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

# Now, before there are threads: two that enter scipy's circular imports at once can deadlock.
import scipy.optimize
import scipy.special  # noqa: F401

from streamer.config.daemon import address
from streamer.query.activity import Activity
from streamer.query.state import State
from streamer.serve.app import application
from streamer.serve.guard import Access
from streamer.serve.monitor import Monitor
from streamer.serve.server import bind, running

log = logging.getLogger(__name__)

# A look-up gives up the interpreter about ten times, and may wait this long for it each time.
_SWITCH_SECONDS = 0.001


@contextmanager
def serving(
    state: State, activity: Activity | None, listen: str, token: str | None, queries: bool = True
) -> Iterator[str]:
    """Serve from background threads, and yield the URL.

    A bare checkpoint has no `activity`. A cluster's instance takes no `queries`.
    """
    sys.setswitchinterval(_SWITCH_SECONDS)
    host, port = address(listen)
    token = token or os.environ.get("STREAMER_TOKEN") or None
    with bind(host, port) as listener, closing(Monitor(state, activity)) as monitor:
        bound, port = listener.getsockname()[:2]
        access = Access(host, bound, token)
        with running(application(monitor, access, queries), listener):
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            log.info("serving on %s", url)
            if queries and not (access.on_loopback or token):
                log.info("only /metrics, /healthz and /readyz: off loopback the rest needs `token`")
            yield url
