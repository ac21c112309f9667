"""Kafka, a record batch at a time. kafka-python keeps connections, groups and transactions."""
