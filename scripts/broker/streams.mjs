import { LOOPBACK } from './ports.mjs';

/** The stream plugin, as a feature for `startBroker`. The listener is at `streamUrl(node)`. */
export const STREAMS = {
  plugins: ['rabbitmq_stream'],
  ports: ['stream'],
  config: (ports) => [
    `stream.listeners.tcp.1 = ${LOOPBACK}:${ports.stream}`,
    `stream.advertised_host = ${LOOPBACK}`,
    `stream.advertised_port = ${ports.stream}`,
  ],
};

export function streamUrl(node) {
  return `rabbitmq-stream://guest:guest@${LOOPBACK}:${node.ports.stream}`;
}
