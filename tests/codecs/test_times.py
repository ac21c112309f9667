from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.codecs.settings import InputSettings
from streamer.codecs.values.spelled import read_spelled
from tests.codecs.helpers import read, seeded, time_of, wanted
from tests.seeds import python_rng

MOMENT = datetime(2024, 2, 13, 15, 4, 5, tzinfo=UTC).timestamp()


def times(items, needs_time=True, **settings):
    events = [{"key": 1, "value": 1, "ts": item} for item in items]
    return read(events, wanted(time="ts", needs_time=needs_time), time_of, **settings)


@seeded
@given(st.datetimes(), st.integers(-1439, 1439), st.sampled_from("T "))
def test_iso_times_agree_with_the_standard_library(naive, minutes, separator):
    time = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert times([time.isoformat(separator)]) == [pytest.approx(time.timestamp(), abs=1e-4, rel=0)]


@seeded
@given(
    st.datetimes(datetime(1000, 1, 1)),
    st.sampled_from(["", "%a, ", "%A, ", "%a "]),
    st.sampled_from(["%d %b %Y", "%d-%b-%Y", "%d/%B/%Y", "%b %d, %Y", "%B %d %Y"]),
    st.sampled_from(["", " %H:%M", ":%H:%M:%S %z", ", %I:%M:%S %p"]),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_named_months_are_read_as_strptime_reads_them(time, day, date, clock, case):
    spelling = day + date + clock
    text = case(time.replace(tzinfo=timezone(timedelta(hours=-5))).strftime(spelling))
    expected = datetime.strptime(text, spelling)
    assert times([text]) == [expected.replace(tzinfo=expected.tzinfo or UTC).timestamp()]


@pytest.mark.parametrize(
    "spelled",
    [
        *(MOMENT * unit for unit in (1, 1e3, 1e6, 1e9)),
        "1707836645",
        "2024-02-13T15:04:05Z",
        "2024-02-13 15:04:05,000",
        "2024-02-13 15:04:05 UTC",
        "2024-02-13T16:04:05+01",
        "2024-02-13 10:04:05 -0500",
        "2024/2/13 15:04:05",
        "20240213T150405Z",
        "13.02.2024 15:04:05",
        "13/02/2024 15:04:05",
        "2/13/2024 3:04:05 PM",
        "Tue, 13 Feb 2024 15:04:05 GMT",
        "Feb 13, 2024 3:04:05 pm",
        "13/Feb/2024:16:04:05 +0100",
        "2024-02-13 15:04:05 +0000 UTC",
        "2024-02-13 16:04:05.000 +0100 CET",
        "2024-02-13T16:04:05+01:00[Europe/Paris]",
        "2024-02-13T15:04:05Z[UTC]",
        "Feb 13, 2024 @ 15:04:05.000",
        "Tue Feb 13 15:04:05 UTC 2024",
        "15:04:05 13.02.2024",
    ],
)
def test_usual_spellings(spelled):
    assert times([spelled]) == [MOMENT]


@pytest.mark.parametrize(
    ("expected", "items"),
    [
        (
            "ambiguous",
            ["01/02/2024", "1-2-2024 10:00", "01/02/03", "Feb 2024", "20240213", 20240213150405],
        ),
        ("time", ["soon", "15:04", "2023-02-29", "2024-13-01", "2024-01-01T25:00", True, 1e30]),
        ("time", ["2024-02-13 15:04 CST", "Feb 13 2024 15:04 GMT+1", "Feb 13 15:04:05", None, ""]),
        ("time", ["30 Feb 2024", "13 Febx 2024", "13 Mon 2024", "13 Feb 20245"]),
    ],
)
def test_what_could_be_misread_is_refused(expected, items):
    assert times(items) == [expected] * len(items)


@pytest.mark.parametrize(
    ("spelling", "named"),
    [("%d/%b/%Y:%H:%M:%S", False), ("%d.%m.%Y %H:%M:%S", False), ("%y %j %H:%M:%S", True)],
)
def test_a_library_reads_each_date_once_however_many_times_it_has(spelling, named):
    rng = python_rng()
    moments = [MOMENT + rng.randrange(5 * 86400) for _ in range(2000)]
    texts = [datetime.fromtimestamp(moment, UTC).strftime(spelling) for moment in moments]
    with patch("streamer.codecs.values.times.read_spelled", wraps=read_spelled) as library:
        assert times(texts, time_format=spelling if named else None) == moments
    assert library.call_count <= 6


@seeded
@given(
    st.sampled_from(["America/New_York", "Europe/London", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    st.sampled_from(["2024-03-10", "2024-03-31", "2024-04-07", "2024-10-27", "2024-11-03"]),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%a %b %d %H:%M:%S %Y"]),
)
def test_times_with_no_zone_are_in_the_timezone_through_its_changes(zone, day, spelling):
    walls = [datetime.fromisoformat(day) + timedelta(seconds=449 * n) for n in range(40)]
    expected = [wall.replace(tzinfo=ZoneInfo(zone)).timestamp() for wall in walls]
    assert times([wall.strftime(spelling) for wall in walls], timezone=zone) == expected


def test_the_timezone_leaves_times_with_a_zone_alone():
    zoned = [MOMENT, "2024-02-13T15:04:05Z", "13/Feb/2024:16:04:05 +0100", "20240213T150405Z"]
    assert times([*zoned, "Tue Feb 13 15:04:05 UTC 2024"], timezone="Asia/Tokyo") == [MOMENT] * 5
    assert times([45335], time_format="excel", timezone="Asia/Tokyo") == [1707782400 - 9 * 3600]


def test_a_missing_time_matters_only_to_a_model_that_needs_it():
    assert str(times([None], needs_time=False)[0]) == "nan"


def test_time_format_decides():
    february, january = (datetime(2024, *day, tzinfo=UTC).timestamp() for day in ((2, 1), (1, 2)))
    assert times(["01/02/2024", "01/13/2024"], time_format="%d/%m/%Y") == [february, "time"]
    assert times(["01/02/2024"], time_format="%m/%d/%Y") == [january]
    assert times(["2024-01-02"], time_format="%Y-%d-%m") == [february]
    assert times(["1/Feb/2024", "01/02/2024"], time_format="%d/%b/%Y") == [february, "time"]
    assert times([20240201], time_format="%Y%m%d") == [february]
    assert times(["20240201"], time_format="%s") == [20240201]


@seeded
@given(st.text("0123456789-/.:+ TZWJanPM,\x00é", max_size=30))
def test_no_text_crashes(text):
    (time,) = times([text])
    assert time in ("time", "ambiguous") or abs(time) < 1e12


@pytest.mark.parametrize(
    "bad",
    [
        {"time_format": "dd/mm"},
        {"time_format": "%Q"},
        {"encoding": "hex"},
        {"delimiter": "ab"},
        {"timezone": "Mars"},
        {"timezone": "../x"},
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=r"such as|try"):
        InputSettings(**bad)
