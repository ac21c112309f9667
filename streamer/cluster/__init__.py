"""Scale-out: instances share a consumer group, and commit all their work in Kafka transactions."""
