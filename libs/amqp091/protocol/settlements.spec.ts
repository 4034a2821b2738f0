import fc from 'fast-check';
import { seeded } from '../../../test/client/arbitraries.js';
import { deliver, Script } from '../../../test/client/scripted.js';

describe('settlements', () => {
  it('become one frame for a gapless run, and single acks beyond a gap', async () => {
    const script = Script.open();
    const deliveries = await script.consume(await script.channel());
    script.receive(...[1, 2, 3, 4, 5, 6].map((tag) => deliver(tag)));

    for (const index of [2, 0, 1, 5, 4]) deliveries[index].ack();

    expect(script.sent().map(({ deliveryTag, multiple }) => [deliveryTag, multiple])).toEqual([
      [6, false],
      [5, false],
      [3, true],
    ]);
  });

  it('reach the broker once each and as given, with several consumers, one of them no-ack', async () => {
    const step = fc.oneof(
      fc.constantFrom('a', 'b', 'free').map((consumer) => ({ consumer })),
      fc.record({ index: fc.nat(), verdict: fc.constantFrom('ack', 'ack', 'ack', 'nack', 'reject') }),
      fc.record({ index: fc.nat(), verdict: fc.constant('ack') }),
      fc.constant({}),
    );
    await fc.assert(
      fc.asyncProperty(fc.array<any>(step, { maxLength: 120, size: 'max' }), async (steps) => {
        const script = Script.open();
        const channel = await script.channel();
        const inboxes = {
          a: await script.consume(channel, 'a'),
          b: await script.consume(channel, 'b'),
          free: await script.consume(channel, 'free', true),
        };
        const asked = new Map<number, string>();
        const done = new Map<number, string>();
        const outstanding = new Set<number>();
        const playBroker = () => {
          for (const { name, deliveryTag, multiple } of script.sent()) {
            expect(outstanding).toContain(deliveryTag);
            for (const tag of outstanding) {
              if (tag !== deliveryTag && !(multiple && tag < deliveryTag)) continue;
              outstanding.delete(tag);
              done.set(tag, name);
            }
          }
        };

        let lastTag = 0;
        for (const { consumer, index, verdict } of steps) {
          const all = Object.values(inboxes).flat();
          if (consumer !== undefined) {
            script.receive(deliver(++lastTag, '', undefined, consumer));
            if (consumer !== 'free') outstanding.add(lastTag);
          } else if (verdict !== undefined && all.length > 0) {
            const delivery = all[index % all.length];
            const first = delivery.consumerTag !== 'free' && !asked.has(delivery.deliveryTag);
            expect(delivery[verdict]()).toBe(first);
            if (first) asked.set(delivery.deliveryTag, `basic.${verdict}`);
          } else {
            playBroker();
          }
        }
        playBroker();
        expect(done).toEqual(asked);
      }),
      seeded(150),
    );
  });
});
