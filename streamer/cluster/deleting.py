"""Delete keys from a cluster, by asking their shards' owners."""

import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, closing

import msgspec
import numpy as np

from streamer.cluster.blocks import Forget
from streamer.cluster.layout import find_layout
from streamer.cluster.links import Links
from streamer.cluster.transactions import Transactions
from streamer.columns import Texts
from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError, NotFoundError, StreamerError, suggest
from streamer.transport.kafka.clients import new_admin
from streamer.transport.kafka.encode import group, partitions_of
from streamer.transport.kafka.writer import destinations, nulls

_PATIENCE = 60.0


def forget_in_cluster(settings: KafkaSettings, model: str, keys: Sequence[str]) -> None:
    """Return once the deletion is committed."""
    if not keys:
        raise ConfigError("a cluster cannot forget a whole model; leave it out of the config")
    with ExitStack() as stack:
        admin = stack.enter_context(closing(new_admin(settings)))
        layout = find_layout(admin, settings)
        ledger = Links(settings, admin, layout, stack).ledger
        ledger.refresh(settled=True)
        if model not in ledger.definitions():
            raise NotFoundError(
                f"there is no model {model!r}; {suggest(model, ledger.definitions())}"
            )

        topic, name = layout.repartition.name, f"{layout.changelog.name}-{uuid.uuid4()}"
        transactions = Transactions(settings, name, destinations(admin, [topic]))
        stack.callback(transactions.close)
        for shard, which in group(partitions_of(Texts.of(keys), layout.shards), layout.shards):
            request = msgspec.msgpack.encode(Forget(model, [keys[index] for index in which]))
            transactions.write(topic, nulls(1), Texts.of([request]), np.array([shard]))
        ends = transactions.commit().ends

        deadline = time.monotonic() + _PATIENCE
        while not ledger.has_reached(ends):
            if time.monotonic() > deadline:
                raise StreamerError("no instance has taken the request yet; one will when it runs")
            time.sleep(0.1)
            ledger.refresh(settled=True)
