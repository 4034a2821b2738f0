import { SpanKind } from '@opentelemetry/api';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { describeBroker, uniqueName } from '../support/broker.js';
import { startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { idOf, parentOf, registerSdk, traced, traceOf } from './scene.js';

describeBroker('a peer with the amqplib instrumentation', () => {
  it('continues our traces, and we continue its', async () => {
    const sdk = registerSdk();
    const [theirs, ours] = [uniqueName('theirs'), uniqueName('ours')];
    const root = { ...traced(), topology: { queues: [theirs] } };
    const { publisher, rpc } = await startJobs({ queue: ours }, undefined, root);
    const peer = fork(join(__dirname, 'amqplib-peer.cjs'), [theirs, ours], { execArgv: [] });
    const exited = once(peer, 'exit');
    const reported: any[] = [];
    peer.on('message', (span) => reported.push(span));
    const childOf = (parent: string) => until(() => reported.find((span) => span.parent === parent), "the peer's span");
    try {
      await publisher.sendToQueue(theirs, 1);

      const [[send], [process]] = await Promise.all([sdk.spans(`send ${theirs}`), sdk.spans(`process ${ours}`)]);
      const consumed = await childOf(idOf(send));
      const forwarded = await childOf(consumed.spanId);
      expect([consumed.kind, forwarded.kind]).toEqual([SpanKind.CONSUMER, SpanKind.PRODUCER]);
      expect([traceOf(process), parentOf(process)]).toEqual([traceOf(send), forwarded.spanId]);

      expect(await rpc.request('', theirs, 2)).toBe(2);
      const [request] = await sdk.spans(`request ${theirs}`);
      expect((await childOf(idOf(request))).traceId).toBe(traceOf(request));
    } finally {
      peer.kill();
      await exited;
    }
  });
});
