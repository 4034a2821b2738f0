import { WebSocketBridge } from '../support/web-socket-bridge.js';
import { park } from './parked.js';
import type { Scene } from './scene.js';

export function webSocketTests(scene: Scene): void {
  it.concurrent.each([
    ['AMQP 0-9-1', false],
    ['AMQP 1.0, where the listener speaks nothing else', true],
  ])('replays, applies and diffs over %s', async (_protocol, only10) => {
    const { url, dead, drain } = await park(scene, [{}, {}]);
    const bridge = await WebSocketBridge.start(url, { path: '/ws', only10 });
    const app = { url: bridge.url, handlers: { bill: { exchange: 'orders', routingKey: '#', queue: 'billing' } } };
    const topology = (verb: string) => scene.kit(['topology', verb, 'dist/configured.module.js'], { app });
    try {
      expect(await dead('replay', ['--url', bridge.url])).toMatchObject({ code: 0 });
      expect(await drain('work')).toEqual([0, 1]);

      expect(await topology('diff')).toMatchObject({ code: 1, stdout: expect.stringContaining('billing') });
      expect(await topology('apply')).toMatchObject({ code: 0 });
      expect(await topology('diff')).toMatchObject({ code: 0, stdout: expect.not.stringContaining('permission') });
    } finally {
      await bridge.close();
    }
  });
}
