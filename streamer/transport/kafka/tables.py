"""Turn Kafka records into the batches that models learn from."""

from collections.abc import Iterator, Mapping

import numpy as np

from streamer.codecs import codec_class, open_codec
from streamer.codecs.batch import Table, Wanted, wanted_fields
from streamer.codecs.codec import Codec
from streamer.codecs.compression import TooLargeError
from streamer.codecs.settings import InputSettings
from streamer.codecs.values.labels import text_cells
from streamer.columns import Column, Texts
from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError
from streamer.transport.kafka.reader import Taken
from streamer.transport.kafka.records import KEY
from streamer.transport.kafka.registry import Registry


class RecordDecoder:
    """Reads values by `format`, or by the schemas that they name where there is a registry."""

    def __init__(self, settings: KafkaSettings, input_settings: InputSettings) -> None:
        self._topics = settings.topics
        self._input_settings = input_settings
        self._registry = None
        self._is_protobuf = input_settings.format == "protobuf"
        if settings.schema_registry:
            fits = input_settings.format in (None, "avro", "protobuf")
            if input_settings.descriptor:
                raise ConfigError("give `descriptor` or `kafka.schema_registry`, not both")
        else:
            codec = codec_class(input_settings.format)
            fits = self._is_protobuf or (codec.followable and codec.lines_stand_alone)
        if not fits or (input_settings.container and settings.schema_registry):
            raise ConfigError(
                f"format is {input_settings.format}, but Kafka values are JSON, Protobuf or lines"
                " of a log, or whatever their schemas say when kafka.schema_registry is set"
            )
        if settings.schema_registry:
            self._registry = Registry(settings.schema_registry)

    def want(self, models: Mapping[str, Wanted], keep: list[str]) -> None:
        fields, settings = wanted_fields(models, keep), self._input_settings
        self._decoder: Codec
        if self._registry:
            from streamer.transport.kafka.schemas import SchemaDecoder

            self._decoder = self._by_schemas = SchemaDecoder(self._registry, fields, settings)
        else:
            self._decoder = open_codec(fields, settings)

    def parts(self, taken: Taken) -> Iterator[tuple[int, int, Table, dict[str, Column]]]:
        """Yield runs of records that fit in memory: their range, their fields, and their places."""
        size = step = taken.records.size
        start = 0
        while True:
            end = min(start + step, size)
            try:
                decoded = self._decode(taken._replace(records=taken.records.cut(start, end)))
            except TooLargeError:
                step = (end - start) // 2
                continue
            yield start, end, *decoded
            if (start := end) == size:
                return

    def _decode(self, taken: Taken) -> tuple[Table, dict[str, Column]]:
        records, origins = taken.records, taken.records.origins
        topics = Texts.of(partition.topic for partition in taken.partitions)
        if self._registry:
            table = self._by_schemas.decode_records(records)
        else:
            # A Protobuf message whose every field has its default is empty.
            absent = records.tombstones if self._is_protobuf else records.values.lengths == 0
            table = self._decoder.decode(records.values, extra={KEY: records.keys}, absent=absent)
        if "$topic" in self._decoder.fields:
            table.cells["$topic"] = text_cells(topics.take(origins))
        table.timestamps = np.where(records.timestamps < 0, np.nan, records.timestamps / 1000)
        numbers = np.array([partition.partition for partition in taken.partitions], np.int64)
        return table, {
            "topic": topics.take(origins) if len(self._topics) > 1 else self._topics[0],
            "partition": numbers[origins],
            "offset": records.offsets,
        }
