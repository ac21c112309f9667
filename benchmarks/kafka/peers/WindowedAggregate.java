import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/** Each key's mean for each minute, written once, by the DSL. Arguments as for StreamsJob. */
public class WindowedAggregate {
  static final Duration EVERY = Duration.ofMinutes(1), LATENESS = Duration.ofMinutes(1);

  record Event(long time, double value) {}

  public static void main(String[] arguments) {
    StreamsBuilder builder = new StreamsBuilder();
    events(builder, arguments[1])
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(EVERY, LATENESS))
        .aggregate(
            () -> null,
            (key, event, totals) -> added(totals, event),
            Materialized.<Bytes, byte[]>as(
                    Stores.inMemoryWindowStore("windows", EVERY.plus(LATENESS), EVERY, false))
                .withKeySerde(Serdes.Bytes()).withValueSerde(Serdes.ByteArray())
                .withCachingEnabled())
        .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream()
        .map((it, totals) ->
            KeyValue.pair(it.key().get(), line(it.key().get(), it.window().start(), totals)))
        .to(arguments[2]);
    new KafkaStreams(builder.build(), StreamsJob.tuned(arguments)).start();
  }

  /** Each record is parsed once, and its record key is trusted. */
  static KStream<Bytes, Event> events(StreamsBuilder builder, String topic) {
    var serde = Serdes.<Event>serdeFrom((name, event) -> null, (name, json) -> parse(json));
    var events = builder.stream(topic, Consumed.with(Serdes.Bytes(), serde)
        .withTimestampExtractor((record, before) -> ((Event) record.value()).time()));
    var packed = Serdes.<Event>serdeFrom( // its time goes as the record's timestamp
        (name, event) -> ByteBuffer.allocate(8).putDouble(event.value()).array(),
        (name, bytes) -> new Event(0, ByteBuffer.wrap(bytes).getDouble()));
    return StreamsJob.routed(events, Serdes.Bytes(), packed);
  }

  /** Totals are a count and a sum. */
  static byte[] added(byte[] totals, Event event) {
    ByteBuffer old = ByteBuffer.wrap(totals == null ? new byte[16] : totals);
    return ByteBuffer.allocate(16)
        .putLong(old.getLong() + 1).putDouble(old.getDouble() + event.value()).array();
  }

  static byte[] line(byte[] key, long start, byte[] totals) {
    ByteBuffer stored = ByteBuffer.wrap(totals);
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    try (JsonGenerator out = StreamsJob.JSON.createGenerator(line)) {
      long events = stored.getLong();
      out.writeStartObject();
      out.writeStringField("key", new String(key, StandardCharsets.UTF_8));
      out.writeStringField("window", Instant.ofEpochMilli(start).toString());
      out.writeNumberField("events", events);
      out.writeNumberField("value", stored.getDouble() / events);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return line.toByteArray();
  }

  private static Event parse(byte[] json) {
    long time = 0;
    double value = Double.NaN;
    try (JsonParser parser = StreamsJob.JSON.createParser(json)) {
      parser.nextToken();
      while (parser.nextToken() != JsonToken.END_OBJECT) {
        String field = parser.currentName();
        parser.nextToken();
        switch (field) {
          case "time" -> time = parser.getLongValue();
          case "value" -> value = parser.getDoubleValue();
          default -> parser.skipChildren();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return new Event(time, value);
  }
}
