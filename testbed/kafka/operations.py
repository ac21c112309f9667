"""What the people who run Kafka do to it."""

from contextlib import suppress

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import MemberToRemove
from kafka.protocol.admin import AlterClientQuotasRequest

from testbed.kafka.helpers import wait_until

GROUP_COORDINATORS, TRANSACTION_COORDINATORS = "__consumer_offsets", "__transaction_state"


class Operator:
    """Each call waits out a failover, with a new client for every attempt."""

    def __init__(self, address):
        self._address = address

    def _do(self, action):
        def attempt():
            with (
                suppress(errors.KafkaError),
                KafkaAdminClient(bootstrap_servers=self._address.split(",")) as admin,
            ):
                return [action(admin)]

        return wait_until(attempt)[0]

    def partitions(self, *topics):
        """Return each partition's leader, replicas and in-sync replicas; by default, of all."""
        return {
            TopicPartition(topic["name"], it["partition_index"]): it
            for topic in self._do(lambda admin: admin.describe_topics(list(topics) or None))
            for it in topic["partitions"]
        }

    def await_replicas(self):
        def in_sync():
            found = self.partitions().values()
            return all(len(it["isr_nodes"]) == len(it["replica_nodes"]) for it in found)

        wait_until(in_sync)

    def move_leaders(self, *topics):
        """Give every partition of these topics to the next broker."""
        found = self.partitions(*topics)
        self.lead({name: it["leader_id"] % 3 + 1 for name, it in found.items()})

    def lead(self, leaders):
        orders = {name: [to, *{1, 2, 3} - {to}] for name, to in leaders.items()}
        numbers = {topic: [n for of, n in leaders if of == topic] for topic, _ in leaders}

        def elect(admin):
            admin.alter_partition_reassignments(orders)
            admin.elect_leaders(0, numbers)

        def moved():
            self._do(elect)
            found = self.partitions(*numbers)
            return all(found[name]["leader_id"] == to for name, to in leaders.items())

        wait_until(moved)

    def limit_producers(self, client_id, bytes_per_second):
        """Set a quota on each broker, or with None lift it."""
        entry = AlterClientQuotasRequest.EntryData
        whom = entry.EntityData(entity_type="client-id", entity_name=client_id)
        quota = entry.OpData(
            key="producer_byte_rate", value=bytes_per_second or 0.0, remove=not bytes_per_second
        )
        request = AlterClientQuotasRequest(entries=[entry(entity=[whom], ops=[quota])])
        reply = self._do(lambda admin: admin._manager.run(admin._manager.send, request))
        assert not reply.entries[0].error_code, reply

    def members(self, group):
        return self._do(lambda admin: admin.describe_groups([group]))[group]["members"]

    def expel_a_member(self, group):
        members = [MemberToRemove(it["member_id"]) for it in self.members(group)[:1]]
        self._do(lambda admin: admin.remove_group_members(group, members))
