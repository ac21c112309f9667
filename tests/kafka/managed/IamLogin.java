import java.nio.charset.StandardCharsets;
import java.security.Provider;
import java.security.Security;
import java.util.Map;
import javax.security.auth.callback.CallbackHandler;
import javax.security.sasl.SaslServer;
import javax.security.sasl.SaslServerFactory;
import org.apache.kafka.common.security.plain.PlainLoginModule;

/** Offers AWS_MSK_IAM. It admits anyone, and prints each signed request for a test to verify. */
public class IamLogin extends PlainLoginModule {
    private static final String MECHANISM = "AWS_MSK_IAM";

    static {
        Provider provider = new Provider(MECHANISM, "1", MECHANISM) {};
        provider.put("SaslServerFactory." + MECHANISM, Factory.class.getName());
        Security.addProvider(provider);
    }

    public static class Factory implements SaslServerFactory {
        public SaslServer createSaslServer(
                String mechanism, String protocol, String host, Map<String, ?> properties,
                CallbackHandler handler) {
            return new Server();
        }

        public String[] getMechanismNames(Map<String, ?> properties) {
            return new String[] {MECHANISM};
        }
    }

    static class Server implements SaslServer {
        private boolean complete;

        public byte[] evaluateResponse(byte[] request) {
            System.out.println("signed: " + new String(request, StandardCharsets.UTF_8));
            complete = true;
            return "{\"version\":\"2020_10_22\"}".getBytes(StandardCharsets.UTF_8);
        }

        public String getMechanismName() { return MECHANISM; }
        public boolean isComplete() { return complete; }
        public String getAuthorizationID() { return "admin"; }
        public Object getNegotiatedProperty(String name) { return null; }
        public byte[] wrap(byte[] data, int at, int size) { throw new IllegalStateException(); }
        public byte[] unwrap(byte[] data, int at, int size) { throw new IllegalStateException(); }
        public void dispose() {}
    }
}
