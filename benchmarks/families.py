"""Timing a family alone, with its keys already numbered."""

import time

from tests.families.driving import Driver, observations

BATCH = 16_384


def seconds_per_event(family, settings, events, keys):
    model, batch = Driver(family, **settings), observations(events)
    model.arena.reserve_slots(int(keys.max()) + 1)
    started = time.process_time()
    for start in range(0, len(keys), BATCH):
        part = slice(start, start + BATCH)
        model.family.score(model.arena, keys[part], batch.take(part), True)
    return (time.process_time() - started) / len(keys)
