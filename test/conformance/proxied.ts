import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import type { Driver } from '../../libs/core/driver.js';
import { brokerUrl } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import type { Harness, Network } from './harness.js';

/** The parts of a harness that reach the shared broker through a fault proxy, which also plays the alarms. */
export function throughProxy(
  driver: Driver,
  alarmFrame: (reason: string | undefined) => Buffer,
  target = brokerUrl,
): Pick<Harness, 'driver' | 'openNetwork' | 'openAdmin'> {
  const optionsFor = (url: string, settings: ConnectionSettings = {}) =>
    resolveConnectOptions(url, settings, driver.schemes)[0];

  async function openNetwork(): Promise<Network> {
    const proxy = await FaultProxy.start(target);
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

  return {
    driver,
    openNetwork,
    async openAdmin() {
      const connection = await driver.connect(optionsFor(target), { onBlocked: () => undefined });
      return { topology: connection.topology!, close: () => connection.close() };
    },
  };
}
