"""Random Avro schemas and data, and the JSON that fastavro's reading of them calls for."""

import io
import json
import math
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count

import fastavro

_NAMES = count()
_LETTERS = 'ab "\\\n\0\x7fé€😀'
_DAYS = range(-719_162, 2_932_897)


def record(name, /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def _integer(rng, bits):
    return rng.randrange(-(size := 2 ** rng.randrange(bits)), size)


def _text(rng):
    return "".join(rng.choices(_LETTERS, k=rng.choice([0, 1, 5, 40])))


def _float(rng):
    return rng.choice([rng.gauss(), rng.gauss() * 1e30, 0.0, math.nan, math.inf, -math.inf])


def _ticks(rng, per_second):
    seconds = rng.choice(_DAYS) * 86400 + rng.randrange(86400)
    return seconds * per_second + rng.choice([0, rng.randrange(per_second)])


def _leaves(rng):
    """Return pairs of a schema and a function that draws a value of it."""
    name, size, scale = f"n{next(_NAMES)}", rng.randrange(1, 20), rng.randrange(12)
    decimal = {"logicalType": "decimal", "precision": 40, "scale": scale}

    def fixed(size, **more):
        return {"type": "fixed", "name": name, "size": size, **more}

    def amount():
        return Decimal(f"{_integer(rng, 130)}e-{scale}")

    return [
        ("null", lambda: None),
        ("boolean", lambda: rng.random() < 0.5),
        ("int", lambda: _integer(rng, 32)),
        ({"type": "long"}, lambda: _integer(rng, 64)),
        ("float", lambda: _float(rng)),
        ("double", lambda: _float(rng)),
        ("string", lambda: _text(rng)),
        (logical("string", "unheard-of"), lambda: _text(rng)),
        ("bytes", lambda: rng.randbytes(rng.randrange(20))),
        (fixed(size), lambda: rng.randbytes(size)),
        (fixed(16, logicalType="uuid"), lambda: rng.randbytes(16)),
        (
            fixed(12, logicalType="duration"),
            lambda: b"".join(rng.randbytes(2) + b"\0\0" for _ in "mdm"),
        ),
        (fixed(17, **decimal), amount),
        ({"type": "bytes", **decimal}, amount),
        ({"type": "enum", "name": name, "symbols": list("ABC")}, lambda: rng.choice("ABC")),
        (logical("int", "date"), lambda: rng.choice(_DAYS)),
        (logical("int", "time-millis"), lambda: rng.randrange(86400 * 10**3)),
        (logical("long", "time-micros"), lambda: rng.randrange(86400 * 10**6)),
        (logical("long", "timestamp-millis"), lambda: _ticks(rng, 10**3)),
        (logical("long", "timestamp-micros"), lambda: _ticks(rng, 10**6)),
        (logical("long", "local-timestamp-millis"), lambda: _ticks(rng, 10**3)),
        (logical("long", "local-timestamp-micros"), lambda: _ticks(rng, 10**6)),
    ]


def random_record(rng, depth=3):
    """Return a schema, and a function that draws a record of it."""
    fields = {f"f{i}": _random_type(rng, depth) for i in range(rng.randrange(5))}
    schema = record(f"r{next(_NAMES)}", **{name: kind for name, (kind, _) in fields.items()})
    schema |= rng.choice([{}, {"namespace": "a.b"}])
    draws = {name: draw for name, (_, draw) in fields.items()}
    if rng.random() < 0.3:
        schema["fields"].append({"name": "again", "type": ["null", schema["name"]]})
        draws["again"] = lambda: draw() if rng.random() < 0.3 else None

    def draw():
        return {name: each() for name, each in draws.items()}

    return schema, draw


def _random_type(rng, depth):
    shape = rng.choice(["leaf", "leaf", "record", "array", "map", "union"]) if depth else "leaf"
    if shape == "leaf":
        return rng.choice(_leaves(rng))
    if shape == "record":
        return random_record(rng, depth - 1)
    if shape == "union":
        (leaf, draw_leaf), (other, draw) = (
            rng.choice(_leaves(rng)[1:]),
            random_record(rng, depth - 1),
        )
        options = rng.sample(["null", leaf, other], 3)
        return options, lambda: rng.choice([lambda: None, draw_leaf, draw])()
    inner, draw = _random_type(rng, depth - 1)
    if shape == "array":
        return {"type": "array", "items": inner}, lambda: [draw() for _ in range(rng.randrange(4))]
    return {"type": "map", "values": inner}, lambda: {
        _text(rng): draw() for _ in range(rng.randrange(4))
    }


def datum(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


def container(schema, values, **options):
    fastavro.writer(file := io.BytesIO(), schema, values, **options)
    return file.getvalue()


def parsed(line):
    return json.loads(line, parse_float=Decimal)


def as_parsed(value):
    """Return what `parsed` should give for a value that fastavro has read."""
    match value:
        case dict():
            return {name: as_parsed(member) for name, member in value.items()}
        case list():
            return list(map(as_parsed, value))
        case float():
            return Decimal(repr(value)) if math.isfinite(value) else str(value)
        case bytes():
            return value.decode("latin-1")
        case datetime() | date() | time():
            return value.isoformat()
        case timedelta():
            return as_parsed(value.total_seconds())
        case uuid.UUID():
            return str(value)
    return value
