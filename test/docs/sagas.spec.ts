import { postgres } from 'nestjs-amqp-kit/outbox';
import { startOutbox } from '../outbox/scene.js';
import { describeDatabase, newPool, uniqueSchema } from '../support/database.js';
import { until } from '../support/wait.js';
import { runRecipe } from './recipe.js';

describeDatabase('the process manager', () => {
  it('ships what is paid in time, and releases and refunds what is not', async () => {
    const schema = uniqueSchema();
    const pool = newPool({ options: `-c search_path=${schema}` });
    await pool.query(
      `CREATE SCHEMA ${schema}; CREATE TABLE checkouts (order_id text PRIMARY KEY, state text NOT NULL)`,
    );
    const { Checkout } = await runRecipe({ page: 'sagas', names: {} });
    const queues = ['payments.charge', 'payments.refund', 'shipping.ship', 'stock.release'];
    const root = { topology: { queues: queues.map((name) => ({ name })) } };
    const app = await startOutbox({ database: postgres(pool), schema, providers: [Checkout], root });
    const tell = (what: string, id: string) =>
      app.publisher.publish('orders', `order.${what}`, { id }, { messageId: `${what}-${id}` });
    const has = (queue: string, count: number) => until(() => app.arrived(queue).length === count, queue);

    for (const id of ['quick', 'slow', 'quick']) await tell('placed', id);
    await has('payments.charge', 2);
    await tell('paid', 'quick');
    await has('shipping.ship', 1);
    expect(await app.rows('scheduled')).toMatchObject([{ message_id: 'overdue-slow' }]);
    await app.broker.advance(15 * 60_000);
    await has('stock.release', 1);
    await tell('paid', 'slow');
    await has('payments.refund', 1);
    expect(queues.slice(1).map((queue) => app.arrived(queue))).toEqual([
      [{ id: 'slow' }],
      [{ id: 'quick' }],
      [{ id: 'slow' }],
    ]);
  });
});
