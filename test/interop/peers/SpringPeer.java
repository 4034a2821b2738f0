import java.math.BigDecimal;
import java.net.URI;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.annotation.EnableRabbit;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.DefaultJacksonJavaTypeMapper;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.postprocessor.DelegatingDecompressingPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;
import tools.jackson.databind.JsonNode;

/** A Spring AMQP app: RabbitTemplate, and listeners by annotation, with the JSON converter. */
public class SpringPeer {
  public record Order(String id, long cents) {}

  public record Refund(String id) {}

  public record Quote(String id, long total) {}

  private static final Order ORDER = new Order("grüße 🚚", 500);
  private static final CachingConnectionFactory CONNECTIONS = new CachingConnectionFactory(URI.create(Peer.URL));

  @EnableRabbit
  public static class Listeners {
    @Bean
    SimpleRabbitListenerContainerFactory rabbitListenerContainerFactory() {
      var factory = new SimpleRabbitListenerContainerFactory();
      factory.setConnectionFactory(CONNECTIONS);
      factory.setMessageConverter(json());
      factory.setAfterReceivePostProcessors(new DelegatingDecompressingPostProcessor());
      return factory;
    }

    @RabbitListener(queues = "#{systemProperties.orders}")
    public void take(Order order, Message message) {
      var properties = message.getMessageProperties();
      var headers = new TreeMap<String, String>();
      properties.getHeaders().forEach((name, value) -> headers.put(name, Peer.typed(value)));
      Peer.emit(Map.of("order", order, "headers", headers, "messageId", properties.getMessageId(),
          "deliveryMode", properties.getReceivedDeliveryMode(), "timestamp", properties.getTimestamp().getTime()));
    }

    @RabbitListener(queues = "#{systemProperties.quotes}", returnExceptions = "true")
    public Quote quote(Order order) {
      if (order.cents() < 0) throw new IllegalArgumentException("no such price");
      return new Quote(order.id(), 2 * order.cents());
    }
  }

  /** Picks the method by the type header. */
  @RabbitListener(queues = "#{systemProperties.mixed}")
  public static class ByType {
    @RabbitHandler
    public void order(Order order) {
      Peer.emit(Peer.typed(order));
    }

    @RabbitHandler
    public void refund(Refund refund) {
      Peer.emit(Peer.typed(refund));
    }
  }

  public static void main(String[] args) throws Exception {
    Peer.serve((command, given) -> switch (command) {
      case "listen" -> listen(given);
      case "send" -> send(given.get("queue").asString(), given.get("as").asString());
      case "call" -> call(given);
      default -> throw new IllegalArgumentException(command);
    });
  }

  private static JacksonJsonMessageConverter json() {
    var types = new DefaultJacksonJavaTypeMapper();
    types.setIdClassMapping(Map.of("order", Order.class, "refund", Refund.class, "quote", Quote.class));
    var converter = new JacksonJsonMessageConverter();
    converter.setJavaTypeMapper(types);
    return converter;
  }

  private static Object listen(JsonNode queues) {
    for (var name : List.of("orders", "quotes", "mixed")) System.setProperty(name, queues.get(name).asString());
    new AnnotationConfigApplicationContext(Listeners.class, ByType.class);
    return null;
  }

  private static Object send(String queue, String kind) {
    var template = kind.endsWith("batch")
        ? new BatchingRabbitTemplate(CONNECTIONS, new SimpleBatchingStrategy(2, 10_000, 60_000), new SimpleAsyncTaskScheduler())
        : new RabbitTemplate(CONNECTIONS);
    var isText = kind.startsWith("text");
    if (!isText) template.setMessageConverter(json());
    if (kind.equals("gzip")) template.setBeforePublishPostProcessors(new GZipPostProcessor());
    Object payload = isText ? ORDER.id() : ORDER;
    for (int left = kind.endsWith("batch") ? 2 : 1; left > 0; left--) template.convertAndSend(queue, payload, withHeaders());
    return null;
  }

  private static MessagePostProcessor withHeaders() {
    return message -> {
      message.getMessageProperties().setHeaders(Map.of("small", 12L, "large", Long.MAX_VALUE, "ratio", 0.5f,
          "price", new BigDecimal("12.34"), "at", new Date(1_900_000_000_000L), "tags", List.of("a", 1)));
      return message;
    };
  }

  private static Object call(JsonNode given) {
    var template = new RabbitTemplate(CONNECTIONS);
    template.setMessageConverter(json());
    template.setReplyTimeout(30_000);
    template.setUseTemporaryReplyQueues(given.path("temporaryQueue").asBoolean(false));
    var queue = given.get("queue").asString();
    var order = new Order("o-1", given.get("cents").asLong());
    try {
      return switch (given.get("as").asString()) {
        case "type" -> Peer.typed(template.convertSendAndReceiveAsType(queue, order, new ParameterizedTypeReference<Quote>() {}));
        case "object" -> Peer.typed(template.convertSendAndReceive(queue, order));
        default -> template.sendAndReceive(queue, json().toMessage(order, null)).getMessageProperties().getHeaders();
      };
    } finally {
      template.stop();
    }
  }
}
