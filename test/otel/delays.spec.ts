import { startScene } from '../flow/scene.js';
import { idOf, parentOf, registerSdk, traced } from './scene.js';

it('a delayed publish has one send span, which its handler continues', async () => {
  const sdk = registerSdk();
  const { publisher, broker } = await startScene({ exchange: 'orders' }, undefined, {
    ...traced(),
    delays: { name: 'shop' },
  });
  await publisher.publish('orders', 'remind', 1, { delayMs: 5_300 });
  await broker.advance(5_300);

  expect(sdk.all().map(({ name }) => name)).toEqual(['send orders', 'process jobs']);
  const [send, process] = sdk.all();
  expect(parentOf(process)).toEqual(idOf(send));
});

it('a delay that is refused ends its span, which has the id of the message', async () => {
  const sdk = registerSdk();
  const { publisher } = await startScene({}, undefined, { ...traced(), delays: { name: 'shop', maxMs: 5 } });
  await expect(publisher.sendToQueue('jobs', 1, { delayMs: 6, messageId: 'm' })).rejects.toThrow('delays.maxMs');
  expect(sdk.all()).toMatchObject([{ attributes: { 'messaging.message.id': 'm', 'error.type': 'INVALID_MESSAGE' } }]);
});
