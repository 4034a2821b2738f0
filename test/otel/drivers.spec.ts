import { context, propagation, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { rabbitStream } from 'nestjs-amqp-kit/stream';
import { AmqpRpc } from 'nestjs-amqp-kit';
import { startApp } from '../support/app.js';
import { describeAmqp10, describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { describeStreams, streamUrl } from '../support/streams.js';
import { activeId, idOf, inSpan, parentOf, registerSdk, traced, traceOf } from './scene.js';

const QUEUE_DRIVERS = [
  ['AMQP 0-9-1', describeBroker, {}],
  ['AMQP 1.0', describeAmqp10, { driver: amqp10() }],
] as const;
const DRIVERS = [...QUEUE_DRIVERS, ['streams', describeStreams, { url: streamUrl, driver: rabbitStream() }]] as const;

for (const [protocol, describeDriver, reach] of DRIVERS) {
  const from = (name: string) =>
    protocol === 'streams'
      ? ({ queue: { name, type: 'stream' }, stream: { from: 'first' } } as const)
      : { queue: name };

  describeDriver(`a trace over ${protocol}`, () => {
    it('goes from the publisher into the handler, with its baggage', async () => {
      const sdk = registerSdk();
      const queue = uniqueName('traced');
      let seen: unknown;
      const handle = async () => {
        await new Promise(setImmediate);
        seen = [activeId(), propagation.getActiveBaggage()?.getEntry('tenant')?.value];
      };
      const { publisher } = await startJobs(from(queue), handle, { ...traced(), ...reach });

      const baggage = propagation.setBaggage(context.active(), propagation.createBaggage({ tenant: { value: 'a b' } }));
      const request = await context.with(baggage, () => inSpan('request', () => publisher.sendToQueue(queue, 1)));

      const [[send], [process]] = await Promise.all([sdk.spans(`send ${queue}`), sdk.spans(`process ${queue}`)]);
      expect([send.kind, parentOf(send)]).toEqual([SpanKind.PRODUCER, idOf(request)]);
      expect([process.kind, parentOf(process)]).toEqual([SpanKind.CONSUMER, idOf(send)]);
      expect(seen).toEqual([idOf(process), 'a b']);
      expect(process.attributes['amqp_kit.stream.offset']).toBe(protocol === 'streams' ? 0 : undefined);
      expect(sdk.all()).toHaveLength(3);
    });

    it('goes through publishAll, also for messages that wait for room', async () => {
      const sdk = registerSdk();
      const queue = uniqueName('traced');
      const root = { ...traced(), ...reach, publishBuffer: { maxMessages: 2 } };
      const { publisher } = await startJobs(from(queue), undefined, root);

      const all = range(8).map((payload) => ({ exchange: '', routingKey: queue, payload }));
      const request = await inSpan('import', () => publisher.publishAll(all, { window: 4 }));

      const sends = await sdk.spans(`send ${queue}`, 8);
      expect(sends.map((span) => [parentOf(span), span.status.code])).toEqual(
        all.map(() => [idOf(request), SpanStatusCode.UNSET]),
      );
      expect((await sdk.spans(`process ${queue}`, 8)).map(parentOf).sort()).toEqual(sends.map(idOf).sort());
    });

    it('holds every attempt of a retry in place, which is one delivery', async () => {
      const sdk = registerSdk();
      const queue = uniqueName('traced');
      const { publisher } = await startJobs(
        { ...from(queue), retry: { delaysMs: [1, 1], inPlace: true } },
        (_, { attempt }) => attempt < 3 && alwaysFails(),
        { ...traced(), ...reach },
      );

      await publisher.sendToQueue(queue, 1);

      const [send] = await sdk.spans(`send ${queue}`);
      const attempts = await sdk.spans(`process ${queue}`, 3);
      expect(
        attempts.map((span) => [parentOf(span), span.attributes['amqp_kit.attempt'], span.attributes['error.type']]),
      ).toEqual([
        [idOf(send), 1, 'Error'],
        [idOf(send), 2, 'Error'],
        [idOf(send), 3, undefined],
      ]);
      expect(await sdk.value('messaging.client.consumed.messages')).toBe(1);
      expect(await sdk.value('messaging.process.duration')).toBe(3);
    });
  });
}

for (const [protocol, describeDriver, reach] of QUEUE_DRIVERS) {
  describeDriver(`a trace through queues over ${protocol}`, () => {
    it('survives a retry queue, parking and a replay, whose copies make no spans', async () => {
      const sdk = registerSdk();
      const queue = uniqueName('traced');
      let fixed = false;
      const { publisher, deadLetters, reaches } = await startJobs(
        { queue, retry: { delaysMs: retryDelays(10) } },
        () => fixed || alwaysFails(),
        { ...traced(), ...reach },
      );

      await publisher.sendToQueue(queue, 1);
      await reaches('parked', 1);
      fixed = true;
      await inSpan('operator', () => deadLetters.replay(queue));

      const [send] = await sdk.spans(`send ${queue}`);
      const attempts = await sdk.spans(`process ${queue}`, 3);
      expect(attempts.map((span) => [parentOf(span), span.attributes['amqp_kit.attempt']])).toEqual([
        [idOf(send), 1],
        [idOf(send), 2],
        [idOf(send), 1],
      ]);
      expect(sdk.all()).toHaveLength(5);
      expect(await sdk.value('messaging.client.sent.messages')).toBe(1);
    });

    it('goes through a request and its reply', async () => {
      const sdk = registerSdk();
      const queue = uniqueName('traced');
      class Quotes {
        @AmqpRpc({ queue })
        quote() {
          return activeId();
        }
      }
      const { rpc } = await startApp({ ...traced(), ...reach }, { providers: [Quotes] });

      let answer: unknown;
      const caller = await inSpan('caller', async () => (answer = await rpc.request('', queue, 1)));

      const [[request], [process], [reply]] = await Promise.all(
        [`request ${queue}`, `process ${queue}`, 'reply'].map((name) => sdk.spans(name)),
      );
      expect([request, process, reply].map(parentOf)).toEqual([caller, request, process].map(idOf));
      expect(answer).toBe(idOf(process));
      expect(reply.attributes).toMatchObject({
        'messaging.destination.anonymous': true,
        'messaging.message.conversation_id': request.attributes['messaging.message.conversation_id'],
      });
      expect(sdk.all().map(traceOf)).toEqual(range(4).map(() => traceOf(caller)));
    });

    it("keeps a temporary queue's name out of span names and metrics", async () => {
      const sdk = registerSdk();
      const app = await startJobs({ queue: { temporary: true } }, undefined, { ...traced(), ...reach });
      const { queue } = app.counts();

      await app.publisher.sendToQueue(queue, 1);

      const [[send], [process]] = await Promise.all([sdk.spans('send'), sdk.spans('process')]);
      expect(send.attributes['messaging.destination.name']).toBe(queue);
      expect(process.attributes['messaging.destination.temporary']).toBe(true);
      const collected = JSON.stringify(await sdk.collect());
      expect(collected).toContain('Jobs.run');
      expect(collected).not.toContain(queue);
    });
  });
}
