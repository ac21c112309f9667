import threading
from types import SimpleNamespace

from streamer.detect.budget import new_budget
from streamer.detect.incidents import Incident, Ledger, incident_id

NOON = 1_710_417_600  # on Thursday 14 March 2024, in UTC


def incident(key="/cart", model="traffic", **fields):
    usual = {"start": NOON, "why": "139 a minute, usually 371", "score": 11.2}
    return Incident(id=incident_id(model, key), model=model, key=key, **usual | fields)


def engine_with_ledger():
    ledger = Ledger(new_budget())
    ledger.notify = True
    shards = [(None, 0, SimpleNamespace(ledger=ledger))]
    return SimpleNamespace(lock=threading.RLock(), shards=lambda: shards), ledger
