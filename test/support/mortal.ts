import { AmqpError, type Driver } from 'nestjs-amqp-kit';

/** A driver for an app whose process can die: its connections drop with no goodbye, and it makes no more. */
export function mortal(inner: Driver) {
  const connections = [];
  let dead = false;
  const driver = {
    name: inner.name,
    schemes: inner.schemes,
    now: inner.now?.bind(inner),
    async connect(options, events) {
      if (dead) throw new AmqpError('CONNECT_FAILED', 'The process has died');
      const connection = await inner.connect(options, events);
      connections.push(connection);
      if (dead) connection.destroy();
      return connection;
    },
  };
  return {
    /** For `forRoot`. */
    options: { driver, reconnect: false, shutdownTimeoutMs: 0 },
    get dead() {
      return dead;
    },
    die() {
      dead = true;
      for (const connection of connections) connection.destroy();
    },
  };
}
