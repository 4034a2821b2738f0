/** The rules that depend on what carries the bytes, with a WebSocket in front of the fault proxy. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { amqp10 } from '../../libs/amqp10/index.js';
import type { Driver } from '../../libs/core/driver.js';
import { withVhost } from '../../libs/core/url.js';
import { describeAmqp10, describeBroker } from '../support/broker.js';
import { WebSocketBridge } from '../support/web-socket-bridge.js';
import { alarmFrame091, alarmFrame10, ALARM_REASON_10 } from './alarm-frames.js';
import { connectionRules } from './connection-rules.js';
import type { Harness, Network } from './harness.js';
import { throughProxy } from './proxied.js';
import { Scene } from './scene.js';
import { senderRules } from './sender-rules.js';

function rulesOverWebSocket(driver: Driver, alarmFrame: typeof alarmFrame091, rest: Partial<Harness> = {}): void {
  const overTcp = throughProxy(driver, alarmFrame);

  async function openNetwork(): Promise<Network> {
    const network = await overTcp.openNetwork();
    const { host, port } = network.options().endpoint;
    const bridge = await WebSocketBridge.start(`amqp://${host}:${port}`);
    const listener = { scheme: 'ws', secure: false, host, port: bridge.port, path: '' };
    const changes: Partial<Network> = {
      options(settings) {
        const options = network.options(settings);
        return { ...options, endpoint: withVhost(listener, options.endpoint.vhost) };
      },
      close: async () => void (await Promise.all([bridge.close(), network.close()])),
    };
    return Object.assign(Object.create(network), changes);
  }

  const scene = new Scene({ ...overTcp, openNetwork, lacks: [], fatalMessages: {}, ...rest });
  describe('a connection', () => connectionRules(scene));
  describe('a sender', () => senderRules(scene));
}

describeBroker('AMQP 0-9-1 over WebSocket', () => rulesOverWebSocket(amqp091(), alarmFrame091));

describeAmqp10('AMQP 1.0 over WebSocket', () =>
  rulesOverWebSocket(amqp10(), alarmFrame10, { lacks: ['exclusive'], alarmReason: ALARM_REASON_10 }),
);
