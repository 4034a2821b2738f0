import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Map;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** The other end of peer.ts. */
final class Peer {
  static final String URL = System.getenv("BROKER_URL");
  private static final JsonMapper JSON = new JsonMapper();

  interface Commands {
    Object run(String command, JsonNode args) throws Exception;
  }

  static void serve(Commands commands) throws Exception {
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      try {
        var args = JSON.readTree(line);
        print(Collections.singletonMap("result", commands.run(args.get("command").asString(), args)));
      } catch (Exception error) {
        var trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        print(Map.of("error", trace.toString()));
      }
    }
    System.exit(0);
  }

  static void emit(Object event) {
    print(Map.of("event", event));
  }

  /** A value with its class, such as `Long 12`. */
  static String typed(Object value) {
    return value == null ? "null" : value.getClass().getSimpleName() + " " + value;
  }

  private static synchronized void print(Object value) {
    System.out.writeBytes(JSON.writeValueAsBytes(value));
    System.out.println();
  }
}
