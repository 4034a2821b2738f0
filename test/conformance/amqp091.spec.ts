import { amqp091 } from '../../libs/amqp091/driver/index.js';
import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import { brokerUrl, describeBroker } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import type { Network } from './harness.js';
import { conformanceSuite } from './suite.js';

const driver = amqp091();
const optionsFor = (url: string, settings: ConnectionSettings = {}) =>
  resolveConnectOptions(url, settings, driver.schemes)[0];

/** connection.blocked or connection.unblocked. A real alarm would stop everyone else on the shared broker. */
function alarmFrame(reason: string | undefined): Buffer {
  const method = reason === undefined ? [0, 10, 0, 61] : [0, 10, 0, 60, reason.length, ...Buffer.from(reason)];
  return Buffer.from([1, 0, 0, 0, 0, 0, method.length, ...method, 0xce]);
}

async function openNetwork(): Promise<Network> {
  const proxy = await FaultProxy.start(brokerUrl);
  return {
    options: (settings) => optionsFor(proxy.url, settings),
    get attempts() {
      return proxy.connections.length + proxy.refused;
    },
    get held() {
      return proxy.openConnections.length;
    },
    cut: () => proxy.cut(),
    silence: () => proxy.silence(),
    refuse: () => proxy.refuse(),
    alarm: (reason) => proxy.openConnections.forEach((connection) => connection.sendToClient(alarmFrame(reason))),
    close: () => proxy.close(),
  };
}

describeBroker('the AMQP 0-9-1 driver', () => {
  conformanceSuite({
    driver,
    lacks: [],
    fatalMessages: {
      'a routing key over 255 bytes': { routingKey: 'é'.repeat(128) },
      'a message id over 255 bytes': { properties: { messageId: 'é'.repeat(128) } },
      'a priority over 255': { properties: { priority: 256 } },
      'a fractional expiration': { properties: { expiration: '1.5' } },
      'a negative expiration': { properties: { expiration: '-1' } },
      'an expiration over ten years': { properties: { expiration: '315360000001' } },
      'a CC header that is no array': { properties: { headers: { CC: 'key' } } },
      'a BCC header that is no array': { properties: { headers: { BCC: 'key' } } },
      'a NaN header': { properties: { headers: { ratio: NaN } } },
      'headers larger than a frame': { properties: { headers: { padding: 'x'.repeat(200_000) } } },
      'direct reply-to without onReply': { properties: { replyTo: 'amq.rabbitmq.reply-to' } },
    },
    openNetwork,
    async openAdmin() {
      const connection = await driver.connect(optionsFor(brokerUrl), { onBlocked: () => undefined });
      return { topology: connection.topology!, close: () => connection.close() };
    },
  });
});
