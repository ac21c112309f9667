from contextlib import ExitStack, closing

import pytest


@pytest.fixture
def stack():
    """Call it on anything that is to be closed after the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))
