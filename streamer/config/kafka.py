"""The `kafka` block."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, field

from streamer.forecast.settings import Section, seconds

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d{1,5})?")


def _check_url(name: str, url: str, login: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"`{name}` must start with http:// or https://")
    if "@" in url:
        raise ValueError(f"give credentials as {login}, not in `{name}`")


class RegistrySettings(Section, frozen=True, kw_only=True):
    """A Confluent-style Schema Registry. With one, each value names its schema."""

    url: str
    username: str | None = None
    password: str = ""
    ca_file: str | None = None

    def __post_init__(self) -> None:
        _check_url("url", self.url, "`username` and `password`")

    def __repr__(self) -> str:
        return f"RegistrySettings(url={self.url!r})"


class OAuthSettings(Section, frozen=True, kw_only=True):
    """Where OAUTHBEARER's tokens come from: an endpoint, or a file that is kept current."""

    token_url: str | None = None
    client_id: str = ""
    client_secret: str = ""
    scope: str | None = None
    audience: str | None = None
    ca_file: str | None = None
    token_file: str | None = None
    extensions: dict[str, str] = field(default_factory=dict)  # sent to the brokers with the token

    def __post_init__(self) -> None:
        if bool(self.token_url) == bool(self.token_file):
            raise ValueError("give either `token_url` or `token_file`")
        if self.token_url:
            _check_url("token_url", self.token_url, "`client_id` and `client_secret`")
            if not (self.client_id and self.client_secret):
                raise ValueError("`token_url` needs a client_id and a client_secret")

    def __hash__(self) -> int:  # the default fails on `extensions`
        return hash((self.token_url, self.token_file))

    def __repr__(self) -> str:
        return f"OAuthSettings({self.token_url or self.token_file!r})"


class KafkaSettings(Section, frozen=True, kw_only=True):
    """Where to read and write, and how to log in."""

    bootstrap_servers: Annotated[list[str], Meta(min_length=1)]
    topics: Annotated[list[str], Meta(min_length=1)]
    group_id: Annotated[str, Meta(min_length=1)] = "streamer"
    output_topic: str | None = None
    dead_letter_topic: str | None = None
    incident_topic: str | None = None
    start: str = "earliest"  # or latest, or a time: where a topic is first read from
    stop_at_end: bool = False
    accept_gaps: bool = False  # go on when unread records are gone, or a topic was made again
    schema_registry: RegistrySettings | None = None
    oauth: OAuthSettings | None = None
    client: dict[str, Any] = field(default_factory=dict)

    changelog_topic: str | None = None  # turns scale-out on; the settings below belong to it
    # Each model key's events are already in its shard's partition; by default, until one is not.
    partitioned_by_key: bool | None = None
    shards: Annotated[int, Meta(ge=1, le=10_000)] | None = None  # by default, as the input has
    commit_every: str | None = None

    def __post_init__(self) -> None:
        if not all(map(_SERVER.fullmatch, self.bootstrap_servers)):
            raise ValueError("each of `bootstrap_servers` must be HOST:PORT")
        names = [*self.topics, *self.outputs]
        names += [] if self.changelog_topic is None else [self.changelog_topic]
        for name in names:
            if not _TOPIC.fullmatch(name):
                raise ValueError(f"{name!r} is no topic name: use letters, digits, . _ and -")
            if names.count(name) > 1:
                raise ValueError(f"topic {name!r} is named twice; each use needs its own topic")
        if self.start not in ("earliest", "latest"):
            self.start_milliseconds()
        if self.commit_seconds > 5:
            raise ValueError("`commit_every` may be at most 5s")

    @property
    def outputs(self) -> list[str]:
        """The topics that users make for streamer to write to."""
        named = self.output_topic, self.dead_letter_topic, self.incident_topic
        return [name for name in named if name is not None]

    @property
    def commit_seconds(self) -> float:
        return seconds(self.commit_every or "200ms")

    def start_milliseconds(self) -> int:
        try:
            moment = datetime.fromisoformat(self.start)
        except ValueError:
            raise ValueError(
                f"`start` is {self.start!r}; use earliest, latest or a time like 2025-01-31T09:00Z"
            ) from None
        return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))

    def __repr__(self) -> str:  # `client` holds secrets
        return f"KafkaSettings(bootstrap_servers={self.bootstrap_servers}, topics={self.topics})"
