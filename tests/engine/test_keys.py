import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.columns import Texts
from streamer.engine.keys import KeyTable

# They differ at either side of each word's edge, and in how many zeros they end with.
KEYS = st.builds(lambda n, end: bytes(n) + end, st.integers(0, 34), st.binary(max_size=2))


@settings(deadline=None)
@given(st.lists(st.lists(KEYS, max_size=60), max_size=6))
def test_the_table_agrees_with_a_dict(batches):
    table, oracle = KeyTable(), {}
    for keys in batches:
        assert table.find(Texts.of(keys)).tolist() == [oracle.get(key, -1) for key in keys]
        slots = [oracle.setdefault(key, len(oracle)) for key in keys]
        assert table.add(Texts.of(keys)).tolist() == slots
    assert table.texts(np.arange(len(table))).to_bytes() == list(oracle)


def test_keys_whose_hashes_collide_stay_apart():
    keys = Texts.of(f"key-{i:06}" for i in range(400_000))  # about 18 pairs share 32 bits
    table = KeyTable()
    assert (table.add(keys) == np.arange(keys.size)).all()
    assert (table.find(keys) == np.arange(keys.size)).all()
