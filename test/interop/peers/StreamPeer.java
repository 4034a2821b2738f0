import com.rabbitmq.stream.Address;
import com.rabbitmq.stream.Consumer;
import com.rabbitmq.stream.Environment;
import com.rabbitmq.stream.Message;
import com.rabbitmq.stream.OffsetSpecification;
import com.rabbitmq.stream.compression.Compression;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import tools.jackson.databind.JsonNode;

/** RabbitMQ's Java stream client. Each message has a key, which is its body and its header `key`. */
public class StreamPeer {
  private static final URI ENTRY = URI.create(Peer.URL);
  private static final Environment STREAMS =
      Environment.builder().uri(Peer.URL).addressResolver(advertised -> new Address(ENTRY.getHost(), ENTRY.getPort())).build();
  private static final List<Consumer> CONSUMERS = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    Peer.serve((command, given) -> {
      switch (command) {
        case "create" -> STREAMS.streamCreator().name(given.get("stream").asString()).superStream()
            .partitions(given.get("partitions").asInt()).creator().create();
        case "write" -> write(given);
        case "read" -> read(given);
        case "stop" -> {
          CONSUMERS.forEach(Consumer::close);
          CONSUMERS.clear();
        }
        default -> throw new IllegalArgumentException(command);
      }
      return null;
    });
  }

  private static String keyOf(Message message) {
    return message.getApplicationProperties().get("key").toString();
  }

  private static void write(JsonNode given) throws Exception {
    var stream = given.get("stream").asString();
    var keys = given.get("keys");
    var builder = STREAMS.producerBuilder();
    if (given.has("partitioned")) builder.superStream(stream).routing(StreamPeer::keyOf);
    else builder.stream(stream);
    if (given.has("producer")) builder.name(given.get("producer").asString());
    if (given.has("filtered")) builder.filterValue(StreamPeer::keyOf);
    if (given.has("compression")) {
      builder.subEntrySize(10).dynamicBatch(false).batchPublishingDelay(Duration.ofMillis(200))
          .compression(Compression.valueOf(given.get("compression").asString().toUpperCase()));
    }
    var confirmed = new CountDownLatch(keys.size());
    try (var producer = builder.build()) {
      for (var key : keys) {
        var message = producer.messageBuilder().addData(key.asString().getBytes(StandardCharsets.UTF_8));
        message.properties().messageId(new UUID(1, 2)).correlationId(7L).contentType("text/plain").creationTime(1_900_000_000_123L);
        message.applicationProperties().entry("key", key.asString()).entry("large", Long.MAX_VALUE).entry("ratio", 0.5);
        producer.send(message.build(), status -> {
          if (status.isConfirmed()) confirmed.countDown();
        });
      }
      if (!confirmed.await(30, TimeUnit.SECONDS)) throw new IllegalStateException("Not every message was confirmed");
    }
  }

  private static void read(JsonNode given) {
    var stream = given.get("stream").asString();
    var builder = STREAMS.consumerBuilder().offset(OffsetSpecification.first());
    if (given.has("partitioned")) builder.superStream(stream);
    else builder.stream(stream);
    if (given.has("consumer")) builder.name(given.get("consumer").asString()).autoTrackingStrategy().messageCountBeforeStorage(1);
    if (given.has("filter")) {
      var wanted = given.get("filter").asString();
      builder.filter().values(wanted).postFilter(message -> wanted.equals(message.getMessageAnnotations().get("x-stream-filter-value")));
    }
    CONSUMERS.add(builder.messageHandler((context, message) -> Peer.emit(describe(context.stream(), message))).build());
  }

  private static Map<String, Object> describe(String stream, Message message) {
    var headers = new HashMap<String, String>();
    if (message.getApplicationProperties() != null) {
      message.getApplicationProperties().forEach((name, value) -> headers.put(name, Peer.typed(value)));
    }
    var properties = message.getProperties();
    return Map.of("stream", stream, "body", new String(message.getBodyAsBinary(), StandardCharsets.UTF_8), "headers", headers,
        "messageId", properties.getMessageId().toString(), "contentType", properties.getContentType(), "createdAt", properties.getCreationTime());
  }
}
