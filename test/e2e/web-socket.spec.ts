import { Controller } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { firstValueFrom } from 'rxjs';
import { NO_RETRIES } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { range, startJobs } from '../support/handlers.js';
import { newClient, startServer } from '../support/microservice.js';
import { CertificateAuthority } from '../support/tls.js';
import { until } from '../support/wait.js';
import { WebSocketBridge } from '../support/web-socket-bridge.js';

describeBroker('over WebSocket', () => {
  const authority = new CertificateAuthority();
  let plain: WebSocketBridge;
  let secure: WebSocketBridge;

  beforeAll(async () => {
    plain = await WebSocketBridge.start(brokerUrl, { path: '/ws/amqp' });
    secure = await WebSocketBridge.start(brokerUrl, {
      path: '/ws/amqp',
      tls: authority.issue('localhost', 'DNS:localhost'),
    });
  });
  afterAll(() => Promise.all([plain.close(), secure.close()]));

  it('the module loses nothing when its WebSockets are cut', async () => {
    const queue = uniqueName('ws');
    const handled = new Set<number>();
    const cutAt = new Set([100, 600]);
    const handle = ({ n }) => {
      handled.add(n);
      if (cutAt.delete(n)) plain.cut();
    };
    const app = await startJobs({ queue, prefetch: 300 }, handle, { ...NO_RETRIES, url: plain.url });

    await Promise.all(range(1000).map((n) => app.publisher.sendToQueue(queue, { n, padding: 'x'.repeat(2000) })));

    await until(() => handled.size === 1000, 'every message');
    await until(() => plain.connections.length >= 5, 'reconnects');
  });

  it(`the transport takes wss:// in the built-in transport's options`, async () => {
    @Controller()
    class Sums {
      @MessagePattern('sum')
      sum([a, b]: number[]) {
        return a + b;
      }
    }
    const socketOptions = { connectionOptions: { ca: authority.root.cert } };
    const options = { url: undefined, urls: [secure.url], queue: uniqueName('ws'), socketOptions };

    const { logs } = await startServer(options, { controllers: [Sums] });

    expect(await firstValueFrom(newClient(options).send('sum', [1, 2]))).toBe(3);
    expect(logs.filter(({ message }) => message.includes('TLS'))).toEqual([]);
    expect(secure.connections).toHaveLength(3);
  });
});
