"""The `kafka` block."""

from typing import Any

from msgspec import field

from streamer.families.settings import Section


class KafkaSettings(Section, frozen=True, kw_only=True):
    bootstrap_servers: list[str]
    topics: list[str]
    group_id: str = "streamer"
    output_topic: str | None = None
    changelog_topic: str | None = None
    client: dict[str, Any] = field(default_factory=dict)
