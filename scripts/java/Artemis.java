import java.util.Set;
import org.apache.activemq.artemis.api.core.QueueConfiguration;
import org.apache.activemq.artemis.api.core.RoutingType;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.core.config.DivertConfiguration;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.security.CheckType;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.core.server.ComponentConfigurationRoutingType;
import org.apache.activemq.artemis.core.settings.impl.AddressFullMessagePolicy;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.apache.activemq.artemis.spi.core.security.ActiveMQSecurityManager;

/** Runs ActiveMQ Artemis with its data in the current folder. Arguments: the acceptor's URL, a broker.properties, the admin port. */
public class Artemis {
  public static void main(String[] args) throws Exception {
    var configuration = new ConfigurationImpl().addAcceptorConfiguration("amqp", args[0]);
    configuration.setConfigurationFileRefreshPeriod(-1);
    ActiveMQServer server = ActiveMQServers.newActiveMQServer(configuration, null, new GuestOnly());
    server.setProperties(args[1]);
    server.start();
    // The broker only logs a property that it can't apply, or a port that it can't bind.
    if (!server.isActive() || server.getStatus().contains("\"reason\"")) {
      System.out.println("The broker did not start as configured: " + server.getStatus());
      System.exit(1);
    }
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(server)));
    Admin.serve(Integer.parseInt(args[2]), new ArtemisAdmin(server));
    System.out.println("READY");
    Thread.currentThread().join();
  }

  private static void stop(ActiveMQServer server) {
    try {
      server.stop();
    } catch (Exception error) {
      error.printStackTrace();
    }
  }

  private record ArtemisAdmin(ActiveMQServer server) implements Admin {
    @Override
    public void createQueue(String name, String deadLetters, int maxLength) throws Exception {
      var settings = new AddressSettings();
      if (!deadLetters.isEmpty()) settings.setDeadLetterAddress(SimpleString.of(deadLetters));
      if (maxLength > 0) settings.setMaxSizeMessages(maxLength).setAddressFullMessagePolicy(AddressFullMessagePolicy.FAIL);
      server.getAddressSettingsRepository().addMatch(name, settings);
      server.createQueue(QueueConfiguration.of(name).setRoutingType(RoutingType.ANYCAST), true);
    }

    @Override
    public void forward(String topic, String queue) throws Exception {
      var divert = new DivertConfiguration().setName(topic + queue).setAddress(topic).setForwardingAddress(queue);
      server.deployDivert(divert.setRoutingType(ComponentConfigurationRoutingType.ANYCAST));
    }

    @Override
    public long[] count(String name) {
      var queue = server.locateQueue(name);
      return queue == null ? null : new long[] {queue.getMessageCount(), queue.getConsumerCount()};
    }

    @Override
    public void deleteQueue(String name) throws Exception {
      server.destroyQueue(SimpleString.of(name), null, false, true);
    }
  }

  private static class GuestOnly implements ActiveMQSecurityManager {
    @Override
    public boolean validateUser(String user, String password) {
      return "guest".equals(user) && "guest".equals(password);
    }

    @Override
    public boolean validateUserAndRole(String user, String password, Set<Role> roles, CheckType check) {
      return validateUser(user, password);
    }
  }
}
