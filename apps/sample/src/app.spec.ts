import type { INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { AmqpDeadLetters } from 'nestjs-amqp-kit';
import { AmqpTestingModule, InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { recordingLogger } from '../../../test/support/app.js';
import { describeDatabase, uniqueSchema } from '../../../test/support/database.js';
import { until } from '../../../test/support/wait.js';
import { AppModule } from './app.module.js';
import { FUEL_BILLING } from './consumers/fuel-billing.service.js';
import { BadOrders } from './demo/bad-orders.js';
import { FuelCardApi } from './fuel-cards/fuel-card-api.js';
import { Database } from './orders/database.js';
import { Booking, Order } from './orders/entities.js';
import { TELEMETRY } from './telemetry/exchanges.js';
import { REPAIRS, WorkshopService } from './workshop/workshop.service.js';

describeDatabase('the sample, with no broker', () => {
  let app: INestApplication;
  let broker: InMemoryBroker;
  let log: ReturnType<typeof recordingLogger>;
  const get = async (path: string) => fetch(`${await app.getUrl()}${path}`);
  const order = (payload: object) => broker.publish('fleet.workshop', 'truck.7.repair', payload);

  beforeEach(async () => {
    process.env.DATABASE_SCHEMA = uniqueSchema();
    broker = new InMemoryBroker({ realTime: false });
    const module = await Test.createTestingModule({
      imports: [AppModule, AmqpTestingModule.forRoot(broker)],
    }).compile();
    log = recordingLogger();
    app = module.createNestApplication({ logger: log.logger });
    await app.listen(0, '127.0.0.1');
  });
  afterEach(() => app.close());

  it('boots without a warning', () => {
    expect(log.logs).toContainEqual(expect.objectContaining({ message: expect.stringContaining('Found 9 handlers') }));
    expect(log.logs.filter(({ level }) => level === 'warn' || level === 'error')).toEqual([]);
  });

  it('answers over RPC where a truck last was', async () => {
    const position = { at: 1, latitude: 48.1, longitude: 11.6, speedKmh: 80 };
    broker.publish(TELEMETRY, 'truck.7.gps.eu-north', position);
    await broker.idle();

    expect(await (await get('/trucks/7/position')).json()).toEqual(position);
    expect((await get('/trucks/8/position')).status).toBe(404);
  });

  it('saves an order, sends it through the outbox, and books it once though it arrives twice', async () => {
    const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"part":"brake pad"}' };
    const { messageId } = await (await fetch(`${await app.getUrl()}/trucks/7/orders`, request)).json();
    broker.publish('fleet.workshop', 'truck.7.repair', { part: 'brake pad' }, { messageId });
    await broker.idle();

    const { manager } = app.get(Database).source;
    expect(await manager.find(Order)).toMatchObject([{ truck: '7', part: 'brake pad' }]);
    expect(await manager.find(Booking)).toMatchObject([{ truck: '7' }]);
    expect(broker.published({ routingKey: 'truck.7.repair' })).toHaveLength(1);
  });

  it('parks an order that the stock cannot fill, and fills it when it is replayed', async () => {
    const workshop = app.get(WorkshopService);
    const deadLetters = app.get(AmqpDeadLetters);
    order({ part: 'gearbox' });
    await broker.advance(500 + 2_000);
    expect(await deadLetters.list(REPAIRS)).toMatchObject([
      { reason: 'failed', attempts: 3, error: expect.stringContaining('Out of stock: gearbox') },
    ]);

    workshop.stock.set('gearbox', 1);
    await deadLetters.replay(REPAIRS);
    await broker.idle();
    expect(workshop.fitted.get('7')).toBe('gearbox');
  });

  it('serves the console, with parked messages to look at', async () => {
    const parking = app.get(BadOrders).park();
    await until(() => broker.published({ exchange: 'fleet.workshop' }).length === 38, 'the orders');
    await broker.advance(500 + 2_000);
    await parking;

    expect(await (await get('/amqp')).text()).toContain('<title>AMQP console</title>');
    const { queues } = await (await get('/amqp/api/overview')).json();
    expect(queues.find(({ queue }) => queue === REPAIRS).depth.value.parked).toBe(38);
  });

  it('bills every fuel reading after an outage that outlasts the retries', async () => {
    const api = app.get(FuelCardApi);
    api.isUp = false;
    for (let truck = 1; truck <= 20; truck++)
      broker.publish(TELEMETRY, `truck.${truck}.fuel.eu-north`, { at: 1, litres: 50 });
    await broker.advance(80_000, { timeoutMs: 20_000 });
    expect(api.litres.size).toBe(0);

    api.isUp = true;
    await broker.advance(2_000);
    expect(api.litres.size).toBe(20);
    expect(broker.queue(`${FUEL_BILLING}.dead`).messages).toEqual([]);
  });

  it('parks an order that breaks its contract at once, and tells Prometheus', async () => {
    order({ part: 'brake pad', quantity: -1 });
    await broker.idle();

    expect(broker.queue(`${REPAIRS}.dead`).messages).toMatchObject([{ headers: { 'amqp-kit-reason': 'invalid' } }]);
    expect(await (await get('/metrics')).text()).toMatch(
      /^amqp_kit_messages_parked_total\{.*WorkshopService.repair.*\} 1$/m,
    );
  });
});
