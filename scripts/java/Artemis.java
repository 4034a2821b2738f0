import java.util.Set;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.security.CheckType;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.spi.core.security.ActiveMQSecurityManager;

/** Runs ActiveMQ Artemis with its data in the current folder. Arguments: the acceptor's URL, and a broker.properties. */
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
