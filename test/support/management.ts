import type { BrokerFeature, BrokerNode } from './private-broker.js';

/** The management plugin's HTTP API, for `manage`. Its statistics lag by up to half a second. */
export const management: BrokerFeature = {
  plugins: ['rabbitmq_management'],
  ports: ['management'],
  config: (ports) => [
    'management.tcp.ip = 127.0.0.1',
    `management.tcp.port = ${ports.management}`,
    // A concurrent test can block this process for longer than the default 5 s, between a connect and its request.
    'management.tcp.request_timeout = 60000',
    'collect_statistics_interval = 500',
  ],
};

/** `manage(node, 'GET', 'queues/%2F/orders')` resolves with the parsed answer, and rejects on an error status. */
export async function manage(node: BrokerNode, method: string, path: string, body?: object): Promise<any> {
  const response = await fetch(`http://127.0.0.1:${node.ports.management}/api/${path}`, {
    method,
    // A kept connection may be reused just as the broker closes it for being idle.
    headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json', connection: 'close' },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${text}`);
  return text === '' ? undefined : JSON.parse(text);
}
