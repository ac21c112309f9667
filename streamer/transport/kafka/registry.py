"""Fetch writers' schemas from a Confluent-style Schema Registry."""

import logging
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from streamer.codecs.avro.program import Program, SchemaError
from streamer.config.kafka import RegistrySettings
from streamer.errors import StreamerError
from streamer.transport.kafka.tls import trusting
from streamer.transport.kafka.web import WebError, fetch_json

log = logging.getLogger(__name__)

_PATIENCE = 120.0  # seconds of outage to sit out
# The registry's own codes for no such subject, version and schema. A mistyped URL gives none.
_NOT_FOUND = (40401, 40402, 40403)
_RECHECK_UNKNOWN = 10.0  # seconds for which an unknown id stays so
_REPLICA_LAG = 1.0  # seconds for one of the registry's replicas to hear of a new schema


class Registry:
    """Compiles each writer's schema once, by its id."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._schemas: dict[int, Program] = {}
        self._unknown: dict[int, float] = {}
        self._next_wait = 0.0
        self._tls = trusting(settings.ca_file, "kafka.schema_registry.ca_file")
        self._get("schemas/types", patience=0)

    def schema(self, number: int) -> Program | None:
        """Return a compiled schema, or None if the registry has no Avro schema of this id."""
        if number not in self._schemas:
            now = time.monotonic()
            if now < self._unknown.get(number, now):
                return None
            if (schema := self._compile(number)) is None:
                self._unknown = {it: until for it, until in self._unknown.items() if until > now}
                self._unknown[number] = now + _RECHECK_UNKNOWN
                return None
            self._schemas[number] = schema
        return self._schemas[number]

    def _compile(self, number: int) -> Program | None:
        entry = self._get(path := f"schemas/ids/{number}")
        # Seldom, so that a flood of values that only look framed cannot stall the input.
        if entry is None and time.monotonic() >= self._next_wait:
            time.sleep(_REPLICA_LAG)
            entry, self._next_wait = self._get(path), time.monotonic() + _RECHECK_UNKNOWN
        if entry is None:
            return None
        if (kind := entry.get("schemaType", "AVRO")) != "AVRO":
            log.warning("schema %d is %s, and streamer reads only Avro", number, kind)
            return None
        try:
            return Program.of(entry["schema"], list(self._referenced(entry, set())))
        except SchemaError:
            log.warning("schema %d is not valid, or the registry lacks one that it names", number)
            return None

    def _referenced(self, entry: Any, seen: set[str]) -> Iterator[str]:
        """Yield the schemas that an entry refers to, each after those that it refers to itself."""
        for reference in entry.get("references", ()):
            if reference["name"] not in seen:
                seen.add(reference["name"])
                subject = quote(reference["subject"], safe="")
                # Records outlive a soft deletion of what their schema refers to.
                path = f"subjects/{subject}/versions/{reference['version']}?deleted=true"
                if other := self._get(path):
                    yield from self._referenced(other, seen)
                    yield other["schema"]

    def _get(self, path: str, patience: float = _PATIENCE) -> Any:
        settings = self._settings
        url = f"{settings.url.rstrip('/')}/{path}"
        login = None if settings.username is None else f"{settings.username}:{settings.password}"
        deadline, delay = time.monotonic() + patience, 0.1
        while True:
            try:
                return fetch_json(url, self._tls, login)
            except WebError as error:
                if error.answer.get("error_code") in _NOT_FOUND:
                    return None
                if not error.passing or time.monotonic() >= deadline:
                    raise StreamerError(
                        f"cannot use the schema registry at {url}: {error}\n"
                        "check url, username, password and ca_file in kafka.schema_registry"
                    ) from None
                log.warning("the schema registry fails (%s); trying again", error)
            time.sleep(delay)
            delay = min(2 * delay, 10)
