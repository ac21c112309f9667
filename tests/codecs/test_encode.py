import json
from decimal import Decimal

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamer.codecs.encode import encode_lines
from streamer.columns import Json, LabelProbs, Texts
from streamer.state.nested import Groups, Members, Objects, to_python
from tests.codecs.helpers import seeded
from tests.seeds import numpy_rng

NAN, INF = np.nan, np.inf


def written(column, count, **options):
    return [
        json.loads(line, **options)["x"] for line in encode_lines({"x": column}, count).to_bytes()
    ]


def test_lines_lie_end_to_end_with_fields_in_order():
    columns = {
        "model": 'a"b',
        "key": Texts.of(["k", ""]),
        "partition": 3,
        "n": np.array([0, 12]),
        "p": np.array([0.25, NAN]),
        "kept": Json(Texts.of(["", "[1]"])),
        "alert": np.array([True, False]),
    }
    lines = encode_lines(columns, 2)
    expected = [
        b'{"model":"a\\"b","key":"k","partition":3,"n":0,"p":0.25,"kept":null,"alert":true}',
        b'{"model":"a\\"b","key":null,"partition":3,"n":12,"p":null,"kept":[1],"alert":false}',
    ]
    assert lines.to_bytes() == expected
    assert lines.data.tobytes() == b"\n".join([*expected, b""])


def test_no_events():
    assert not encode_lines({"a": np.zeros(0), "b": Texts.of([])}, 0).data.size


def test_floats_have_the_digits_that_python_gives_them():
    rng = numpy_rng()
    anything = rng.integers(0, 2**64, 30_000, dtype=np.uint64).view(float)
    usual = rng.normal(size=10_000) * 10.0 ** rng.integers(-8, 20, 10_000)
    edges = [0.0, -0.0, *(2.0**n for n in range(-1074, 1024)), *(10.0**n for n in range(-323, 309))]
    floats = np.concatenate([anything[np.isfinite(anything)], usual, usual.round(2), edges])
    got = written(floats, len(floats), parse_float=Decimal)
    assert got == [Decimal(repr(x)) for x in floats.tolist()]


def test_what_is_not_finite_is_null():
    assert written(np.array([NAN, INF, -INF]), 3) == [None] * 3


def test_integers():
    near_powers = [sign * 10**n + step for n in range(19) for step in (-1, 0) for sign in (1, -1)]
    integers = [*near_powers, 2**63 - 1, -(2**63)]
    assert written(np.array(integers), len(integers)) == integers


@seeded
@given(st.lists(st.text(min_size=1) | st.text('a"\\\n\x00\x1f', min_size=15), max_size=4))
def test_text_stays_text(texts):
    assert written(Texts.of(texts), len(texts)) == texts


def test_rows_of_a_matrix_are_lists_unless_they_have_one_entry():
    rows = np.array([[1, 2, 3], [1, NAN, INF], [4, INF, INF], [INF, INF, INF], [INF, 5, INF]])
    assert written(rows, 5) == [[1, 2, 3], [1, None], 4, None, [None, 5]]
    assert written(np.array([[1.5]]), 1) == [1.5]


def test_label_probabilities():
    probs = LabelProbs(
        Texts.of(["a", 'b"', "c"]), np.array([0.25, 0.75, 1]), np.array([0, 2, 2, 3])
    )
    assert written(probs, 3) == [{"a": 0.25, 'b"': 0.75}, None, {"c": 1}]


def nested_column(rng, size, depth):
    texts = np.array(["a", 'q"', "é", "\n\x01", "long " * 9], object)
    kind = rng.integers(4) if depth else 0
    if kind == 0:
        return rng.normal(size=size)
    if kind == 1:
        fields = {name: nested_column(rng, size, depth - 1) for name in texts[: rng.integers(3)]}
        return Objects(fields | {"text": Texts.of(rng.choice(texts, size))} if fields else {}, size)
    members = Members.of(rng.integers(4, size=size))
    labels = Texts.of(texts[members.ranks]) if kind == 2 else None
    return Groups(nested_column(rng, len(members.ranks), depth - 1), members.bounds, labels)


def test_nested_columns_are_written_as_their_python_values_would_be():
    rng = numpy_rng()
    for size in rng.integers(6, size=300).tolist():
        column = nested_column(rng, size, 4)
        assert written(column, size) == to_python(column)
