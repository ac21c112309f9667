"""Mends for kafka-python's bugs. Each names its bug, and tests/kafka/test_patches.py shows it."""

import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.producer.transaction_manager import EndTxnHandler
from kafka.protocol.frame import KafkaBytes

_FAILOVER_SECONDS = 30.0  # by default, a dead broker's partitions get new leaders after nine
_FIRST_PAUSE_MS = 1
_READ_BYTES = 1 << 20


def mend_admin(admin: KafkaAdminClient) -> None:
    look_up_coordinators(admin)
    outwait_failovers(admin)


def mend_consumer(consumer: KafkaConsumer) -> None:
    await_leaders(consumer)
    follow_leaders(consumer)


def mend_producer(producer: KafkaProducer) -> None:
    retry_unready_coordinators(producer)
    never_split(producer)
    if producer.config["transactional_id"]:
        never_bump_epoch(producer)
        never_repeat_commit(producer)
        retry_soon(producer)


def mend_connection(connection: Any) -> None:
    """The library reads 4 kB at a time, giving up the interpreter's lock for each.

    It also drops bytes that it reads together with a hang-up, such as a login's refusal, and
    copies each response twice before it decodes it.
    """
    connection_made = connection.connection_made

    def receive(transport: Any) -> tuple[bytes, Exception | None]:
        chunks, error = [], None
        try:
            while chunk := transport._sock.recv(_READ_BYTES):
                chunks.append(chunk)
            error = errors.KafkaConnectionError("socket disconnected")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except Exception as failure:
            error = errors.KafkaConnectionError(failure)
        return b"".join(chunks), None if chunks else error  # the next read fails again

    def made(transport: Any) -> None:
        transport._sock_recv = partial(receive, transport)
        connection_made(transport)
        parser = connection.parser
        parser._process_response = partial(in_place, parser._process_response)

    def in_place(process: Callable[[KafkaBytes], Any], frame: KafkaBytes) -> Any:
        frame.__class__ = _Frame
        return process(frame)

    connection.connection_made = made


class _Frame(KafkaBytes):  # type: ignore[misc]
    """A response that lends the rest of its bytes."""

    def read(self, nbytes: int | None = None) -> Any:
        return memoryview(self)[self.tell() :] if nbytes is None else super().read(nbytes)


def look_up_coordinators(admin: KafkaAdminClient) -> None:
    """The admin client keeps a group's first coordinator for ever."""
    admin._manager.cluster.get_coordinator = lambda *_: None


def outwait_failovers(admin: KafkaAdminClient) -> None:
    """An admin call fails if it picks a dead broker, or a partition is between leaders.

    This tries again while any broker answers, so an outage of them all is still reported at once.
    """
    manager, run = admin._manager, admin._manager.run

    def answers(broker: Any) -> bool:
        with suppress(errors.KafkaError):
            run(manager.cluster.refresh_metadata, broker.node_id)
            return True
        return False

    def patiently(*call: Any) -> Any:
        deadline = time.monotonic() + _FAILOVER_SECONDS
        while True:
            try:
                return run(*call)
            except (errors.RetriableError, errors.UnknownBrokerIdError):
                if time.monotonic() > deadline or not any(map(answers, manager.cluster.brokers())):
                    raise
            admin._controller_id = None
            time.sleep(0.1)

    manager.run = patiently


def await_leaders(consumer: KafkaConsumer) -> None:
    """A look-up of offsets leaves out a partition with no known leader, and ends in KeyError."""
    by_leader = consumer._fetcher._group_list_offset_requests

    def all_or_none(wanted: Mapping[TopicPartition, int]) -> Any:
        requests = by_leader(wanted)
        return requests if sum(map(len, requests.values())) == len(wanted) else {}

    consumer._fetcher._group_list_offset_requests = all_or_none


def follow_leaders(consumer: KafkaConsumer) -> None:
    """A look-up of offsets asks a former leader again and again, with no pause or new metadata."""
    read = consumer._fetcher._handle_list_offsets_response

    def read_or_refresh(response: Any) -> Any:
        offsets, unanswered = read(response)
        if unanswered:
            raise errors.StaleMetadata
        return offsets, unanswered

    consumer._fetcher._handle_list_offsets_response = read_or_refresh


def retry_unready_coordinators(producer: KafkaProducer) -> None:
    """The sender drops a transaction's request if the connection for it cannot be made."""
    client = producer._sender._client
    await_ready = client.await_ready

    def is_ready(node: object, timeout_ms: int) -> bool:
        try:
            return bool(await_ready(node, timeout_ms))
        except errors.KafkaConnectionError:
            return False

    client.await_ready = is_ready


def never_split(producer: KafkaProducer) -> None:
    """Splitting a batch that is too large needs a future for each record, and ours has one."""
    producer._sender._can_split = lambda batch, error: False


def never_bump_epoch(producer: KafkaProducer) -> None:
    """After a time-out the library takes a new epoch, and strands the batches still queued."""
    transactions = producer._transaction_manager
    transactions.bump_producer_id_and_epoch = lambda: transactions.transition_to_fatal_error(
        errors.ProducerFencedError("the transaction timed out, or was taken over")
    )


def never_repeat_commit(producer: KafkaProducer) -> None:
    """A commit whose connection was lost is sent again, though the first may still arrive.

    It would then commit a part of the next transaction, which has the same epoch. A new producer
    has a new one.
    """
    transactions = producer._transaction_manager
    add = transactions._enqueue_request

    def enqueue(handler: Any) -> None:
        def complete(correlation: int, reply: object) -> None:
            if isinstance(reply, Exception):
                transactions.clear_in_flight_transactional_request_correlation_id()
                handler.fatal_error(errors.KafkaConnectionError("the commit got no answer"))
            else:
                EndTxnHandler.on_complete(handler, correlation, reply)

        if isinstance(handler, EndTxnHandler):
            handler.on_complete = complete
        add(handler)

    transactions._enqueue_request = enqueue


def retry_soon(producer: KafkaProducer) -> None:
    """The sender ignores the short pause that is meant for "the last transaction is still ending".

    That takes a millisecond or two, so pauses start there, and double up to `retry_backoff_ms`.
    """
    transactions, longest = producer._transaction_manager, producer.config["retry_backoff_ms"]
    next_handler = transactions.next_request_handler

    def after_its_pause(has_incomplete_batches: bool) -> Any:
        if (handler := next_handler(has_incomplete_batches)) and handler.is_retry:
            pause = min(getattr(handler, "pause_ms", _FIRST_PAUSE_MS), longest)
            handler.pause_ms, handler._is_retry = 2 * pause, False
            time.sleep(pause / 1000)
        return handler

    transactions.next_request_handler = after_its_pause
