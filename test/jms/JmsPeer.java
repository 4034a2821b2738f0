import jakarta.jms.*;
import java.util.Collections;
import java.util.HexFormat;
import java.util.TreeMap;
import org.apache.qpid.jms.JmsConnectionFactory;

/** A Qpid JMS client for qpid-jms.spec.ts. Arguments: the broker's URL, and the prefix of all names. */
public class JmsPeer {
  private static final long PATIENCE_MS = 30_000;

  public static void main(String[] args) throws Exception {
    var name = args[1];
    try (var context = new JmsConnectionFactory(args[0]).createContext("guest", "guest")) {
      send(context, context.createQueue(name + ".in"));
      context.createProducer().setJMSType("order.7").send(context.createTopic(name + ".topic"), "{\"id\":7}");
      context.createProducer().send(context.createTopic(name + ".topic"), "no type");
      request(context, context.createQueue(name + ".quotes"));
      answer(context, context.createQueue(name + ".upper"));
      var consumer = context.createConsumer(context.createQueue(name + ".out"));
      for (Message message; !"end".equals((message = consumer.receive(PATIENCE_MS)).getStringProperty("kind")); ) {
        System.out.println(describe(message));
      }
    }
  }

  private static void send(JMSContext context, Queue queue) throws JMSException {
    var producer = context.createProducer().setProperty("region", "eu").setProperty("count", 7L);
    for (var text : new String[] {"{\"name\":\"Zoë\"}", "grüße 🚚", "[INFO] started", ""}) producer.send(queue, text);
    producer.send(queue, new byte[] {0, -1, '{'});
    var map = context.createMapMessage();
    map.setString("name", "Zoë");
    map.setInt("small", 1);
    map.setLong("large", 1L << 40);
    map.setDouble("ratio", 0.5);
    map.setBoolean("paid", true);
    producer.setJMSType("order").setJMSCorrelationID("c-1").send(queue, map);
  }

  private static void request(JMSContext context, Queue queue) throws JMSException {
    var replies = context.createTemporaryQueue();
    var consumer = context.createConsumer(replies);
    context.createProducer().setJMSReplyTo(replies).setJMSCorrelationID("request-1").send(queue, "{\"n\":21}");
    var reply = consumer.receive(PATIENCE_MS);
    System.out.println("reply " + reply.getJMSCorrelationID() + " " + reply.getBody(String.class));
  }

  private static void answer(JMSContext context, Queue queue) throws JMSException {
    var request = context.createConsumer(queue).receive(PATIENCE_MS);
    var producer = context.createProducer().setJMSCorrelationID(request.getJMSCorrelationID());
    producer.send(request.getJMSReplyTo(), request.getBody(String.class).toUpperCase());
  }

  private static String describe(Message message) throws JMSException {
    var kind = message.getStringProperty("kind") + " ";
    if (message instanceof TextMessage text) return kind + "TextMessage " + text.getText();
    if (message instanceof BytesMessage) return kind + "BytesMessage " + HexFormat.of().formatHex(message.getBody(byte[].class));
    var map = (MapMessage) message;
    var entries = new TreeMap<String, String>();
    for (Object key : Collections.list(map.getMapNames())) {
      var value = map.getObject((String) key);
      entries.put((String) key, value.getClass().getSimpleName() + ":" + value);
    }
    return kind + "MapMessage " + entries;
  }
}
