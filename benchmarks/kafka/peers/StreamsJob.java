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
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** streamer's `normal` job in Kafka Streams. Arguments: servers, input, output, guarantee, folder. */
public class StreamsJob implements Processor<byte[], byte[], byte[], byte[]> {
  static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .enable(com.fasterxml.jackson.core.StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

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
    settings.put("num.stream.threads", Integer.getInteger("threads", 1));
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

  public static void main(String[] arguments) {
    // The cache writes each changed key to the changelog once a commit, as streamer does.
    Topology topology = new Topology()
        .addSource("events", arguments[1])
        .addProcessor("normal", StreamsJob::new, "events")
        .addStateStore(
            Stores.keyValueStoreBuilder(
                Stores.inMemoryKeyValueStore("states"), Serdes.Bytes(), Serdes.ByteArray())
                .withCachingEnabled(),
            "normal")
        .addSink("predictions", arguments[2], "normal");
    new KafkaStreams(topology, tuned(arguments)).start();
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    this.states = context.getStateStore("states");
  }

  @Override
  public void process(Record<byte[], byte[]> event) {
    try {
      predictThenLearn(event);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private void predictThenLearn(Record<byte[], byte[]> event) throws IOException {
    String key = null;
    double value = Double.NaN;
    try (JsonParser parser = JSON.createParser(event.value())) {
      parser.nextToken();
      while (parser.nextToken() != JsonToken.END_OBJECT) {
        String field = parser.currentName();
        parser.nextToken();
        switch (field) {
          case "key" -> key = parser.getText();
          case "value" -> value = parser.getDoubleValue();
          default -> parser.skipChildren();
        }
      }
    }
    Bytes stateKey = Bytes.wrap(key.getBytes(StandardCharsets.UTF_8));
    byte[] stored = states.get(stateKey);
    ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[24] : stored);
    double n = state.getDouble(), mean = state.getDouble(), scatter = state.getDouble();

    RecordMetadata place = context.recordMetadata().orElseThrow();
    line.reset();
    try (JsonGenerator out = JSON.createGenerator(line)) {
      out.writeStartObject();
      out.writeStringField("model", "value");
      out.writeStringField("key", key);
      out.writeStringField("topic", place.topic());
      out.writeNumberField("partition", place.partition());
      out.writeNumberField("offset", place.offset());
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
