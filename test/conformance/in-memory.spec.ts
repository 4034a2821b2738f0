import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import type { DriverConnection } from '../../libs/core/driver.js';
import { FATAL_OVER_091 } from './fatal-messages.js';
import { conformanceSuite } from './suite.js';

declare const madeOnBroker: { names: Set<string> };

// Spares the real broker a search for names that were never on it.
afterAll(() => madeOnBroker.names.clear());

describe('the in-memory broker', () => {
  const broker = new InMemoryBroker();
  const connect = jest.spyOn(broker, 'connect');
  const optionsOf = (connectionName: string, settings?: ConnectionSettings) =>
    resolveConnectOptions('amqp://in-memory', { ...settings, connectionName }, broker.schemes)[0];

  conformanceSuite({
    driver: broker,
    lacks: ['authentication', 'heartbeats'],
    fatalMessages: FATAL_OVER_091,
    exemptions: {
      'it always answers': [
        'fails with CONNECT_FAILED at its deadline when nothing answers, and lets go',
        'gives up when its signal aborts, and lets go',
        'closes by a deadline of its own when nothing answers',
      ],
    },
    async openNetwork() {
      const connections: DriverConnection[] = [];
      connect.mockClear().mockImplementation(async (...args) => {
        const connection = await InMemoryBroker.prototype.connect.apply(broker, args);
        connections.push(connection);
        return connection;
      });
      return {
        options: (settings) => optionsOf('under test', settings),
        get attempts() {
          return connect.mock.calls.length;
        },
        get held() {
          return connections.filter(({ open }) => open).length;
        },
        cut: () => broker.disconnect('under test'),
        // The other rules end the connection in the same tick, and nothing is answered within one.
        silence: () => undefined,
        refuse: () => broker.refuseConnections(),
        alarm: (reason) => (reason === undefined ? broker.unblock() : broker.block(reason)),
        close: async () => broker.acceptConnections(),
      };
    },
    async openAdmin() {
      const connection = await broker.connect(optionsOf('admin'), { onBlocked: () => undefined });
      return { topology: connection.topology!, close: () => connection.close() };
    },
  });
});
