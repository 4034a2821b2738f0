import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** What the tests ask of an embedded broker, past AMQP. `admin.mjs` is its client. */
public interface Admin {
  /** An empty `deadLetters` and a `maxLength` of 0 leave the broker's defaults. */
  void createQueue(String name, String deadLetters, int maxLength) throws Exception;

  /** Has the queue get a copy of all that is sent to the topic. */
  void forward(String topic, String queue) throws Exception;

  /** The messages, with those that consumers hold, and the consumers. Null if there is no such queue. */
  long[] count(String name) throws Exception;

  void deleteQueue(String name) throws Exception;

  /** A request's body has a method's name and its arguments, one on each line. The answer is JSON. */
  static void serve(int port, Admin admin) throws IOException {
    System.setProperty("sun.net.httpserver.nodelay", "true");
    var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
    server.createContext("/", exchange -> {
      var request = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8).split("\n", -1);
      int status = 200;
      String answer;
      try {
        answer = call(admin, request);
      } catch (Exception error) {
        status = 500;
        answer = error.toString();
      }
      var bytes = answer.getBytes(StandardCharsets.UTF_8);
      exchange.sendResponseHeaders(status, bytes.length);
      exchange.getResponseBody().write(bytes);
      exchange.close();
    });
    server.start();
  }

  private static String call(Admin admin, String[] request) throws Exception {
    switch (request[0]) {
      case "createQueue" -> admin.createQueue(request[1], request[2], Integer.parseInt(request[3]));
      case "forward" -> admin.forward(request[1], request[2]);
      case "deleteQueue" -> admin.deleteQueue(request[1]);
      case "count" -> {
        return Arrays.toString(admin.count(request[1]));
      }
      default -> throw new IllegalArgumentException("There is no method " + request[0]);
    }
    return "null";
  }
}
