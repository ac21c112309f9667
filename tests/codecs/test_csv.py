import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.codecs.settings import InputSettings
from streamer.codecs.stream import RecordStream
from streamer.errors import StreamerError
from streamer.forecast.inputs import Label, Number
from tests.codecs.helpers import event_of, key_of, outcomes, seeded, wanted

CLEAN = [("a", 1.5), ("b", 2)]


def read(text, piece=None, model=None, **settings):
    """Return each record's line and outcome, with the text fed in pieces of this size."""
    model = model or wanted()
    stream = RecordStream("in.csv", InputSettings(format="csv", **settings))
    stream.want({"m": model}, [])
    piece = piece or len(text) + 1
    fed = [stream.feed(text[at : at + piece]) for at in range(0, len(text), piece)]
    return [
        pair
        for records in filter(None, [*fed, stream.finish()])
        for pair in zip(records.lines, outcomes(records.table, model, event_of), strict=True)
    ]


def events(text, **options):
    whole = read(text, **options)
    assert read(text, 1, **options) == whole
    return [outcome for _, outcome in whole]


@pytest.mark.parametrize(
    "text",
    [
        b"key,value\na,1.5\nb,2",
        b"\xef\xbb\xbfkey,value\r\na,1.5\r\nb,2\r\n",
        b'\xef\xbb\xbf"key","value"\n"a","1.5"\n"b","2"\n',
        b"key,value\ra,1.5\rb,2\r",
        b"key,value\r\r\na,1.5\r\r\nb,2\r\r\n",
        b"key;value\na;1,5\nb;2\n",
        b"key;value\na;1.5\nb;2\n",
        b"sep=;\nkey;value\na;1,5\nb;2\n",
        b"key\tvalue\na\t1,5\nb\t2\n",
        b"key|value\na|1.5\nb|2\n",
        b'Sales, by "key\n,\n\nkey,value\n\na,1.5\n,\n \nb,2\n\n',
        b" KEY , Value\n a , 1.5\n b , 2\n",
        b'"key", "value"\n"a", 1.5\n"b", 2\n',
        b"key,value,,\na,1.5,,\nb,2\n",
        b",key,value\n0,a,1.5\n1,b,2\n",
        b'key,"two\nlines",value\na,"x\ny",1.5\nb,5" pipe,2\n',
        b"key,value\na,1.5\n\xef\xbb\xbfkey,value\nb,2\n",
        b"key,value,bytes\na,1.5,500\nkey,bytes,value\nb,500,2\n",
        b'key,value\na,1.5\n\xef\xbb\xbf"Id","VALUE","Key"\r\n7,2,b\n',
        b"id,key,note,value\n7,a,x,1.5\nvalue, key\n2, b\n",
        b'key,value,note\na,1.5,"sizes sold:\nXL,40,red"\nb,2,\n',
        b"key,note,value\na,\xe9,1.5\nb,,2\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_result(text):
    assert events(text) == CLEAN


@seeded
@given(
    st.lists(st.tuples(st.text('ab"\n\r,; é', min_size=1), st.floats(-1e9, 1e9)), max_size=5),
    st.sampled_from(",\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 40),
)
def test_what_the_standard_library_writes_is_read_back(rows, delimiter, quoting, piece):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("id", "key", "value"), *((0, *row) for row in rows)])
    assert [event for _, event in read(text.getvalue().encode(), piece)] == rows


@seeded
@given(st.lists(st.sampled_from([*b'a1,,"\n\n\r \xff.']), max_size=60), st.integers(1, 9))
def test_any_bytes_are_read_the_same_in_any_pieces(body, piece):
    text = b"key,value\n" + bytes(body)
    assert read(text, piece) == read(text)


def test_lines_are_physical_ones():
    text = b'Title\n\nkey,value\n"a\nb",1\n\nc,2\n'
    assert read(text) == [(4, ("a\nb", 1)), (7, ("c", 2))]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (b'"x,9\na,1.5\nb,2\n', ["syntax", *CLEAN]),
        (b'"x,9\na,1.5\n"b",2\n', ["syntax", *CLEAN]),
        (b'"x,9\na,1.5\nb",2\n', [("x,9\na,1.5\nb", 2)]),
        (b'x,9,"\nx,9\n"\na,1.5\nb,2\n', ["syntax", *CLEAN]),
        (b'"x\nx,9\n","9"9\na,1.5\nb,2\n', ["syntax", *CLEAN]),
        (b'"x"y,9\na,1.5\nb,2\n', ["syntax", *CLEAN]),
        (b"x,1,5\na,1.5\nx\nb,2\n", ["syntax", CLEAN[0], "syntax", CLEAN[1]]),
        (b"\xe9,9\n,9\nx,\n", ["encoding", "skipped", "skipped"]),
    ],
)
def test_a_bad_row_costs_its_neighbours_nothing(rows, expected):
    assert events(b"key,value\n" + rows) == expected


def test_a_later_header_that_lacks_a_field_stops_the_run():
    with pytest.raises(StreamerError, match=r"a later header .* no column named 'value'"):
        read(b"day,key,value\n1,a,1\nday,key,bytes\n2,a,500\n")


def test_rows_that_hold_the_names_of_columns_are_still_rows():
    assert events(b"key,value,a,b,c\na,1.5,b,,\nb,2,,,\n") == CLEAN
    assert events(b"1,2\n2,1\n", model=wanted(Number("2"), key=["1"])) == [("2", 1)]
    labels = wanted(Label("b"), key=["a"])
    stream = RecordStream("in.csv", InputSettings(format="csv"))
    stream.want({"m": labels}, [])
    assert outcomes(stream.feed(b"A,B\na,b\nb,a\n").table, labels, key_of) == ["a", "b"]


def test_two_spellings_of_a_field_read_one_column():
    assert events(b"key,value\n7,1\n", model=wanted(Number("KEY"))) == [("7", 7)]


def test_a_stray_quote_holds_back_no_more_than_a_record():
    stream = RecordStream("in.csv", InputSettings(format="csv"))
    stream.want({"m": wanted()}, [])
    stream.feed(b'key,value\n"x,9\n')
    assert len(stream.feed(b"a,1\n" * 300_000).lines) == 300_001


def test_rows_that_have_lost_their_outer_quotes_are_refused_one_by_one():
    stream = RecordStream("in.csv", InputSettings(format="csv"))
    stream.want({"m": wanted()}, [])
    assert len(stream.feed(b"key,value\n" + b'a","1\n' * 100_000).lines) >= 99_995


def test_a_mark_that_may_be_for_thousands():
    assert events(b'key,value\na,"1,234"\nb,1.234\n') == ["ambiguous", ("b", 1.234)]
    assert events(b"key;value\na;1,234\nb;1.234\n") == [("a", 1.234), "ambiguous"]
    assert events(b"key;value\nb;1.234\n", decimal=",") == [("b", 1234)]


def test_one_column_is_not_divided_at_decimal_commas():
    assert events(b"value\n1,5\n", model=wanted(key=[])) == [("all", 1.5)]


def test_a_title_that_is_the_wanted_name_is_not_the_header():
    assert read(b"Value\nday,value\n1,5\n", model=wanted(key=[])) == [(3, ("all", 5))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"key,valu\na,1\n", "no column named 'value'; did you mean 'valu'"),
        (b"key:value\na:1\n", "--delimiter"),
        (b"a,1\n" * 200, "a row of names"),
        (b"key,Value,VALUE\n", "2 columns named 'value'"),
        (b"key,val\xfce\n", "--encoding"),
        (b'{"key":1}\n', "--format jsonl"),
    ],
)
def test_a_file_without_a_usable_header_is_refused_with_the_mend(text, message):
    with pytest.raises(StreamerError, match=message):
        read(text)


def test_another_delimiter_can_be_named():
    assert events(b'key  value\n a    1.5\n"b" 2 \n', delimiter=" ") == CLEAN
    assert events(b"key:value\na:1.5\nb:2\n", delimiter=":") == CLEAN
