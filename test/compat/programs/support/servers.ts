/** Servers on loopback that stand in for a broker, or in front of it. */
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { url, type Scene } from './scene.js';

/** Resolves with the port. The server and its sockets end with the scene. */
export async function listen(scene: Scene, server: Server): Promise<number> {
  const sockets: Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scene.closing({ close: () => (server.close(), sockets.forEach((socket) => socket.destroy())) });
  return (server.address() as AddressInfo).port;
}

/** The broker's URL, with a local port in place of its own. */
export function urlAt(port: number): string {
  return Object.assign(new URL(url), { host: `127.0.0.1:${port}` }).href;
}

export async function fakeBroker(scene: Scene, onSocket: (socket: Socket) => void): Promise<string> {
  return urlAt(await listen(scene, createServer(onSocket)));
}

/** Joins a client's socket to the broker, and returns the broker's end. */
export function forward(client: Socket): Socket {
  const { hostname, port } = new URL(url);
  const broker = connect({ host: hostname, port: Number(port || 5672), noDelay: true });
  broker.on('error', () => client.destroy());
  client.setNoDelay().on('close', () => broker.destroy());
  client.pipe(broker).pipe(client);
  return broker;
}

/** A way to the broker. Open connections can lose its answers or be cut, and new ones can be turned away. */
export async function relay(scene: Scene) {
  const pairs: [client: Socket, broker: Socket][] = [];
  const way = {
    accepts: true,
    mute: () => pairs.forEach(([client, broker]) => broker.unpipe(client)),
    cut: () => pairs.forEach(([client]) => client.destroy()),
  };
  const onSocket = (client: Socket) => (way.accepts ? pairs.push([client, forward(client)]) : client.destroy());
  return Object.assign(way, { url: await fakeBroker(scene, onSocket) });
}
