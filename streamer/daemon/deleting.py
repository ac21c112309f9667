"""Carrying out `streamer forget` under a running daemon."""

from streamer.daemon.checkpointer import Checkpointer
from streamer.engine.engine import Engine
from streamer.query.activity import Activity
from streamer.store.deleting import Reply, Request, carry_out


def forget(
    engine: Engine, checkpointer: Checkpointer, activity: Activity, request: Request
) -> Reply:
    """The caller has saved all that was learned."""
    writer = checkpointer.writer
    positions = writer.reader.positions()
    reply = carry_out(writer, request, engine)
    if model := engine.models.get(request.model):
        if request.keys is None:  # it is still configured, so it starts again
            with engine.lock:
                writer.define([model.definition])
                model.shards = writer.reader.model(model.definition).shards
        alerts, gone = activity.alerts[model.name], request.keys
        kept = [alert for alert in alerts if gone and alert.key not in gone]
        alerts.clear()
        alerts += kept
    # A running model goes on from here. Of another, the source must hear that its places are gone.
    for place in positions.keys() - writer.reader.positions().keys():
        gone_for_good = model is None and place[0] == request.model
        checkpointer.positions[place] = None if gone_for_good else positions[place]
    checkpointer.save_now()
    return reply
