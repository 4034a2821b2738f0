import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.DestinationInterceptor;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.broker.region.policy.SharedDeadLetterStrategy;
import org.apache.activemq.broker.region.virtual.CompositeTopic;
import org.apache.activemq.broker.region.virtual.VirtualDestination;
import org.apache.activemq.broker.region.virtual.VirtualDestinationInterceptor;
import org.apache.activemq.broker.region.virtual.VirtualTopic;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.security.SimpleAuthenticationBroker;

/** Runs ActiveMQ Classic with its data in the current folder. Arguments: the connector's URL, whether it schedules, the admin port. */
public class Classic implements Admin {
  private final BrokerService broker = new BrokerService();
  private final VirtualDestinationInterceptor interceptor = new VirtualDestinationInterceptor();
  private final List<VirtualDestination> virtualDestinations = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    var classic = new Classic();
    classic.start(args[0], Boolean.parseBoolean(args[1]));
    Admin.serve(Integer.parseInt(args[2]), classic);
    System.out.println("READY");
    classic.broker.waitUntilStopped();
  }

  private void start(String connector, boolean schedules) throws Exception {
    broker.setUseJmx(false);
    broker.setSchedulerSupport(schedules);
    broker.setDestinationPolicy(new PolicyMap());
    BrokerPlugin guestOnly = next -> new SimpleAuthenticationBroker(next, Map.of("guest", "guest"), Map.of("guest", Set.of()));
    broker.setPlugins(new BrokerPlugin[] {guestOnly});
    // The one that the broker has by default.
    var virtualTopics = new VirtualTopic();
    virtualTopics.setName("VirtualTopic.>");
    add(virtualTopics);
    broker.setDestinationInterceptors(new DestinationInterceptor[] {interceptor});
    broker.addConnector(connector);
    broker.start();
  }

  private void add(VirtualDestination destination) {
    virtualDestinations.add(destination);
    interceptor.setVirtualDestinations(virtualDestinations.toArray(new VirtualDestination[0]));
  }

  @Override
  public void createQueue(String name, String deadLetters, int maxLength) throws Exception {
    if (maxLength > 0) throw new IllegalArgumentException("A queue of this broker has no limit in messages");
    var queue = new ActiveMQQueue(name);
    var policy = new PolicyEntry();
    // By default a queue hands out no more than a few hundred messages until some are settled.
    policy.setMaxPageSize(2000);
    if (!deadLetters.isEmpty()) {
      var strategy = new SharedDeadLetterStrategy();
      strategy.setDeadLetterQueue(new ActiveMQQueue(deadLetters));
      strategy.setProcessNonPersistent(true);
      policy.setDeadLetterStrategy(strategy);
    }
    broker.getDestinationPolicy().put(queue, policy);
    broker.getDestination(queue);
  }

  @Override
  public void forward(String name, String queue) {
    var topic = new CompositeTopic();
    topic.setName(name);
    topic.setForwardTo(List.of(new ActiveMQQueue(queue)));
    add(topic);
  }

  @Override
  public long[] count(String name) throws Exception {
    var queue = broker.getRegionBroker().getDestinationMap().get(new ActiveMQQueue(name));
    if (queue == null) return null;
    return new long[] {queue.getDestinationStatistics().getMessages().getCount(), queue.getConsumers().size()};
  }

  @Override
  public void deleteQueue(String name) throws Exception {
    broker.removeDestination(new ActiveMQQueue(name));
  }
}
