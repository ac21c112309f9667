import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamWriteFeature;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import org.apache.commons.numbers.gamma.LogGamma;
import org.apache.commons.numbers.gamma.RegularizedBeta;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** streamer's `normal` job in Kafka Streams. Arguments: servers, input, output, guarantee, folder. */
public class StreamsJob implements Processor<byte[], StreamsJob.Event, byte[], byte[]> {
  static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .enable(com.fasterxml.jackson.core.StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  record Event(double value, int partition, long offset) {}

  static final Serde<Event> PACKED = Serdes.serdeFrom(
      (topic, it) -> ByteBuffer.allocate(20)
          .putDouble(it.value()).putInt(it.partition()).putLong(it.offset()).array(),
      (topic, bytes) -> {
        ByteBuffer packed = ByteBuffer.wrap(bytes);
        return new Event(packed.getDouble(), packed.getInt(), packed.getLong());
      });

  /** Gives each event the key that its JSON has. */
  static class Parser extends ContextualProcessor<byte[], byte[], byte[], Event> {
    @Override
    public void process(Record<byte[], byte[]> json) {
      byte[] key = null;
      double value = Double.NaN;
      try (JsonParser parser = JSON.createParser(json.value())) {
        parser.nextToken();
        while (parser.nextToken() != JsonToken.END_OBJECT) {
          String field = parser.currentName();
          parser.nextToken();
          switch (field) {
            case "key" -> key = parser.getText().getBytes(StandardCharsets.UTF_8);
            case "value" -> value = parser.getDoubleValue();
            default -> parser.skipChildren();
          }
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      RecordMetadata place = context().recordMetadata().orElseThrow();
      Event event = new Event(value, place.partition(), place.offset());
      context().forward(new Record<>(key, event, json.timestamp()));
    }
  }

  private static String input;
  private final ByteArrayOutputStream line = new ByteArrayOutputStream();
  private ProcessorContext<byte[], byte[]> context;
  private KeyValueStore<Bytes, byte[]> states;

  static Properties tuned(String[] arguments) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[2]);
    settings.put("processing.guarantee", arguments[3]);
    settings.put("state.dir", arguments[4]);
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("commit.interval.ms", arguments[3].equals("at_least_once") ? 5000 : 1000);
    settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
    settings.put("statestore.cache.max.bytes", 256 << 20);
    settings.put("buffered.records.per.partition", 20_000);
    settings.put("consumer.max.poll.records", 10_000);
    settings.put("consumer.max.partition.fetch.bytes", 2 << 20);
    settings.put("consumer.receive.buffer.bytes", -1);
    settings.put("producer.send.buffer.bytes", -1);
    settings.put("producer.batch.size", 512 << 10);
    settings.put("producer.linger.ms", 5);
    settings.put("producer.retry.backoff.ms", 20);
    return settings;
  }

  /** With -Drouted=true every event goes through a repartition topic, parsed, as streamer's do. */
  static <K, V> KStream<K, V> routed(KStream<K, V> events, Serde<K> keys, Serde<V> values) {
    var through = Repartitioned.with(keys, values).withName("state");
    return Boolean.getBoolean("routed") ? events.repartition(through) : events;
  }

  public static void main(String[] arguments) {
    input = arguments[1];
    // The cache writes each changed key to the changelog once a commit, as streamer does.
    StreamsBuilder builder = new StreamsBuilder().addStateStore(
        Stores.keyValueStoreBuilder(
            Stores.inMemoryKeyValueStore("states"), Serdes.Bytes(), Serdes.ByteArray())
            .withCachingEnabled());
    KStream<byte[], Event> events =
        builder.<byte[], byte[]>stream(arguments[1]).process(Parser::new);
    routed(events, Serdes.ByteArray(), PACKED)
        .process(StreamsJob::new, "states")
        .to(arguments[2]);
    new KafkaStreams(builder.build(), tuned(arguments)).start();
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    this.states = context.getStateStore("states");
  }

  @Override
  public void process(Record<byte[], Event> event) {
    try {
      predictThenLearn(event);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private void predictThenLearn(Record<byte[], Event> event) throws IOException {
    double value = event.value().value();
    Bytes stateKey = Bytes.wrap(event.key());
    byte[] stored = states.get(stateKey);
    ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[24] : stored);
    double n = state.getDouble(), mean = state.getDouble(), scatter = state.getDouble();

    line.reset();
    try (JsonGenerator out = JSON.createGenerator(line)) {
      out.writeStartObject();
      out.writeStringField("model", "value");
      out.writeFieldName("key");
      out.writeUTF8String(event.key(), 0, event.key().length);
      out.writeStringField("topic", input);
      out.writeNumberField("partition", event.value().partition());
      out.writeNumberField("offset", event.value().offset());
      out.writeNumberField("value", value);
      out.writeNumberField("n", (long) n);
      out.writeNumberField("predicted", mean);
      double pValue = 1;
      if (n < 2 || scatter == 0) {
        out.writeNullField("log_prob");
        out.writeNullField("p_value");
      } else {
        double freedom = n - 1, spread = scatter * (1 + 1 / n);
        double ratio = (value - mean) * (value - mean) / spread;
        pValue = RegularizedBeta.value(1 / (1 + ratio), freedom / 2, 0.5);
        out.writeNumberField("log_prob", LogGamma.value(n / 2) - LogGamma.value(freedom / 2)
            - 0.5 * Math.log(Math.PI * spread) - n / 2 * Math.log1p(ratio));
        out.writeNumberField("p_value", pValue);
      }
      out.writeBooleanField("alert", pValue < 1e-4);
    }
    context.forward(event.withValue(line.toByteArray()));

    double step = value - mean, newMean = mean + step / (n + 1);
    states.put(stateKey, ByteBuffer.allocate(24)
        .putDouble(n + 1).putDouble(newMean).putDouble(scatter + step * (value - newMean)).array());
  }
}
