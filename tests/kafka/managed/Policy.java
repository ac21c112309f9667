import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Lets a new topic have only a few settings, as managed services do. */
public class Policy implements CreateTopicPolicy {
    private static final Set<String> ALLOWED = Set.of(
        "cleanup.policy", "delete.retention.ms", "max.message.bytes", "retention.bytes",
        "retention.ms");

    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("__")) return;
        for (String name : request.configs().keySet()) {
            if (!ALLOWED.contains(name)) throw new PolicyViolationException("Not on this plan");
        }
        if (request.topic().endsWith("-trial") && request.configs().containsValue("compact")) {
            throw new PolicyViolationException("A trial has no compaction");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
