"""Fetch writers' schemas from a Confluent-style Schema Registry."""

import base64
import json
import logging
import ssl
import time
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from streamer.codecs.avro.program import Program, SchemaError
from streamer.config.kafka import RegistrySettings
from streamer.errors import ConfigError, StreamerError

log = logging.getLogger(__name__)

_PATIENCE = 120.0  # seconds of outage to sit out
_SCHEMA_NOT_FOUND = 40403  # the registry's own code, which a mistyped URL does not give
_RECHECK_UNKNOWN = 10.0


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._schemas: dict[int, Program] = {}
        self._unknown: dict[int, float] = {}
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise ConfigError(f"cannot use kafka.schema_registry.ca_file: {error}") from None
        self._get("schemas/types", patience=0)

    def schema(self, number: int) -> Program | None:
        """Return a compiled schema, or None if the registry has no Avro schema of this id."""
        if number not in self._schemas:
            now = time.monotonic()
            if now < self._unknown.get(number, now):
                return None
            if (schema := self._compile(self._get(f"schemas/ids/{number}"))) is None:
                self._unknown = {it: until for it, until in self._unknown.items() if until > now}
                self._unknown[number] = now + _RECHECK_UNKNOWN
                return None
            self._schemas[number] = schema
        return self._schemas[number]

    def _compile(self, entry: Any) -> Program | None:
        if entry is None or entry.get("schemaType", "AVRO") != "AVRO":
            return None
        try:
            return Program.of(entry["schema"], list(self._referenced(entry, set())))
        except SchemaError:
            return None

    def _referenced(self, entry: Any, seen: set[str]) -> Iterator[str]:
        """Yield the schemas that an entry refers to, each after those that it refers to itself."""
        for reference in entry.get("references", ()):
            if reference["name"] not in seen:
                seen.add(reference["name"])
                subject = quote(reference["subject"], safe="")
                if other := self._get(f"subjects/{subject}/versions/{reference['version']}"):
                    yield from self._referenced(other, seen)
                    yield other["schema"]

    def _get(self, path: str, patience: float = _PATIENCE) -> Any:
        settings = self._settings
        request = Request(f"{settings.url.rstrip('/')}/{path}")
        if settings.username is not None:
            secret = base64.b64encode(f"{settings.username}:{settings.password}".encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        deadline, delay = time.monotonic() + patience, 0.1
        while True:
            try:
                with urlopen(request, timeout=10, context=self._tls) as response:
                    return json.load(response)
            except HTTPError as error:
                trouble = f"it answers {error.code} to /{path}"
                if error.code == 404 and str(_SCHEMA_NOT_FOUND).encode() in error.read():
                    return None
                if error.code < 500 and error.code != 429:
                    deadline = 0
            except (OSError, HTTPException, ValueError) as error:
                trouble = str(getattr(error, "reason", error))
            if time.monotonic() >= deadline:
                raise StreamerError(
                    f"cannot use the schema registry at {settings.url}: {trouble}\n"
                    "check url, username and password in kafka.schema_registry"
                )
            log.warning("the schema registry fails (%s); trying again", trouble)
            time.sleep(delay)
            delay = min(2 * delay, 10)
