"""Before an instance learns: check that the cluster's topics still agree with each other.

One transaction writes to them all, but a broker can lose any one's tail, as in an unclean election.
"""

from collections.abc import Collection, Iterator, Mapping

from kafka import TopicPartition

from streamer.cluster.ledger import Ledger
from streamer.cluster.links import Links
from streamer.transport.kafka.positions import label
from streamer.transport.kafka.topics import end_offsets


def note_for_group(ledger: Ledger, serial: int) -> str:
    """Return the metadata of a committed offset. Tools that reset offsets erase it."""
    return f"{ledger.cluster_id} {serial}"


def find_gaps(
    links: Links, shards: Collection[int], notes: Mapping[TopicPartition, str]
) -> Iterator[str]:
    """The ledger must have been refreshed since `notes` were read and former owners finished."""
    ledger = links.ledger
    if ledger.overlap:
        yield ledger.overlap
    for name, note in notes.items():
        identity, _, serial = note.rpartition(" ")
        recorded = ledger.progress[name].serial if name in ledger.progress else 0
        if identity == ledger.cluster_id and serial.isdigit() and int(serial) > recorded:
            yield _ledger_is_behind(links, name)
    yield from find_short_logs(links)
    yield from _compare_last_records(links, shards)


def find_short_logs(links: Links) -> Iterator[str]:
    expected = links.ledger.ends
    for name, end in end_offsets(links.admin, expected, settled=False).items():
        if end < expected[name]:
            yield _lost_tail(name, expected[name])


def _compare_last_records(links: Links, shards: Collection[int]) -> Iterator[str]:
    """A log may have regrown. Compaction never removes its last committed record."""
    names = (TopicPartition(links.layout.changelog.name, shard) for shard in shards)
    expected = {it.partition: links.ledger.ends[it] for it in names if it in links.ledger.ends}
    found = dict.fromkeys(expected, 0)
    lasts = {shard: end - 1 for shard, end in expected.items()}
    for shard, fetched in links.changelog.read(lasts, links.changelog.ends(lasts, settled=False)):
        if fetched.records.size:
            found[shard] = int(fetched.records.offsets[-1]) + 1
    for shard, end in found.items():
        name = TopicPartition(links.layout.changelog.name, shard)
        if end < expected[shard]:
            yield _lost_tail(name, expected[shard])
        elif end > expected[shard]:
            yield _ledger_is_behind(links, name)


def _lost_tail(name: TopicPartition, end: int) -> str:
    return f"{label(name)} was committed up to offset {end}, but the brokers have lost its tail"


def _ledger_is_behind(links: Links, name: TopicPartition) -> str:
    return (
        f"topic {links.layout.ledger.name!r} lacks the last commits of {label(name)}: the brokers "
        "have lost its tail, and events would be learned twice"
    )
