import { readFileSync } from 'node:fs';
import { ParseArrayPipe, UseGuards, UseInterceptors, ValidationPipe } from '@nestjs/common';
import * as common from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { Payload } from '@nestjs/microservices';
import { Nack } from '@golevelup/nestjs-rabbitmq/lib/amqp/handlerResponses.js';
import { AmqpContext, AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { of } from 'rxjs';
import type { OrderDto as TypeOnlyDto } from '../install/src/dtos.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { range } from '../support/handlers.js';
import { inbox } from '../support/inbox.js';
import { until } from '../support/wait.js';
import { classWith } from '../support/wrappers.js';

const warnings = ({ logs }): string[] => logs.filter(({ level }) => level === 'warn').map(({ message }) => message);
const containing = (...texts: string[]) => texts.map((text) => expect.stringContaining(text));

describeBroker('what a handler seems to do and does not', () => {
  let queue: string;
  beforeEach(() => void (queue = uniqueName('warned')));
  const boot = (...providers) => startApp(NO_RETRIES, { providers });
  const batch = { size: 1, waitMs: 1 };
  const route = (routingKey: string) => ({ queue, exchange: queue, routingKey });

  describe('a payload that a ValidationPipe skips', () => {
    const validation = (options = {}) => ({ provide: APP_PIPE, useValue: new ValidationPipe(options) });
    class Dto {}

    it('is warned of, with the cause', async () => {
      class Orders {
        @AmqpSubscribe(route('a')) typeOnly(_order: TypeOnlyDto) {}
        @AmqpSubscribe(route('b')) field(_context: AmqpContext, @Payload('order') _order: TypeOnlyDto) {}
        @AmqpRpc({ queue: uniqueName('rpc') }) request(_order: TypeOnlyDto) {}
        @AmqpSubscribe(route('c')) array(_orders: Dto[]) {}
        @AmqpSubscribe({ queue: uniqueName('batch'), batch }) batch(_orders: Dto[]) {}
      }
      expect(warnings(await boot(Orders, validation()))).toEqual([
        expect.stringMatching(/^Orders.typeOnly is not validated.*parameter 1.*'import type'/),
        expect.stringMatching(/^Orders.field is not validated.*parameter 2/),
        expect.stringMatching(/^Orders.request is not validated/),
        expect.stringMatching(/^Orders.array is not validated.*ParseArrayPipe/),
        expect.stringMatching(/^Orders.batch is not validated.*batch.type/),
      ]);
      expect(warnings(await boot(Orders))).toEqual([]);
      expect(warnings(await boot(Orders, validation({ expectedType: Dto })))).toEqual([]);
    });

    it('is not warned of where it has a class, a primitive type or a pipe of its own, or is not taken', async () => {
      class Orders {
        @AmqpSubscribe(route('a')) dto(_order: Dto) {}
        @AmqpSubscribe(route('b')) text(_text: string) {}
        @AmqpSubscribe(route('c')) none() {}
        @AmqpSubscribe(route('d')) context(_context: AmqpContext) {}
        @AmqpSubscribe(route('e')) array(@Payload(new ParseArrayPipe({ items: Dto })) _orders: Dto[]) {}
        @AmqpSubscribe(route('f')) expected(@Payload(new ValidationPipe({ expectedType: Dto })) _order: unknown) {}
        @AmqpSubscribe({ queue: uniqueName('batch'), batch: { ...batch, type: Dto } }) batch(_orders: Dto[]) {}
      }
      expect(warnings(await boot(Orders, validation()))).toEqual([]);
    });

    it('is warned of for each of many handlers', async () => {
      const providers = range(12).map((index) => {
        class Orders {
          @AmqpSubscribe(route(String(index))) on(_order: TypeOnlyDto) {}
        }
        return Object.defineProperty(Orders, 'name', { value: `Orders${index}` });
      });
      expect(warnings(await boot(...providers, validation()))).toHaveLength(12);
    });

    // Only Nest 12 has this pipe.
    const { StandardSchemaValidationPipe } = common as any;
    if (StandardSchemaValidationPipe) {
      it('is warned of if no pipe reads the schema of @Payload()', async () => {
        const options: any = {
          schema: { '~standard': { version: 1, vendor: 'test', validate: (value) => ({ value }) } },
        };
        class Orders {
          @AmqpSubscribe({ queue }) on(@Payload(options) _order: TypeOnlyDto) {}
        }
        const schemas = { provide: APP_PIPE, useValue: new StandardSchemaValidationPipe() };
        expect(warnings(await boot(Orders, validation()))).toEqual(containing('Orders.on has a schema, but no pipe'));
        expect(warnings(await boot(Orders, validation(), schemas))).toEqual([]);
      });
    }
  });

  it('is warned of where subscribe() is given what only enhancers would use', async () => {
    const running = await boot();
    const guarded = classWith([UseGuards({ canActivate: () => false })], () => undefined).prototype.on;
    await running.connection.subscribe({ queue, name: 'guarded' }, guarded);
    await running.connection.subscribe(
      { queue: uniqueName('typed'), name: 'typed', batch: { ...batch, type: Date } },
      () => 1,
    );
    await running.connection.subscribe({ queue: uniqueName('plain'), batch }, () => 1);
    expect(warnings(running)).toEqual(containing('guarded has a guard', 'typed has batch.type'));
  });

  describe('migrated from golevelup', () => {
    const interceptor = UseInterceptors({ intercept: (_, next) => next.handle() });
    const guard = UseGuards({ canActivate: () => true });
    async function warningsAfterOne(running) {
      await running.publisher.sendToQueue(queue, 1);
      await until(() => Object.values<any>(running.connection.stats().subscriptions)[0].handled, 'the ack');
      return warnings(running);
    }

    it.each([
      ['as it is', () => [AmqpSubscribe({ queue })], () => new Nack(true)],
      ['in a promise', () => [AmqpSubscribe({ queue })], async () => new Nack()],
      ['in an Observable', () => [AmqpSubscribe({ queue })], () => of(new Nack())],
      ['for a batch', () => [AmqpSubscribe({ queue, batch })], () => new Nack()],
      ['behind a guard', () => [AmqpSubscribe({ queue }), guard], () => new (class Requeue extends Nack {})()],
      ['behind an interceptor', () => [AmqpSubscribe({ queue }), interceptor], async () => new Nack()],
    ])('is warned of when it returns a Nack %s', async (_, decorators, handle) => {
      expect(await warningsAfterOne(await boot(classWith(decorators(), handle)))).toEqual([
        expect.stringMatching(/^Orders.on returned a Nack.*context.retry\(\)/),
      ]);
    });

    it('is warned of when a request or a subscribe() handler returns a Nack', async () => {
      const running = await boot(classWith([AmqpRpc({ queue })], () => new Nack()));
      const other = uniqueName('other');
      await running.connection.subscribe({ queue: other, name: 'late' }, () => new Nack());
      await running.rpc.request('', queue, 1);
      await running.publisher.sendToQueue(other, 1);
      await until(() => warnings(running).length === 2, 'both warnings');
      expect(warnings(running)).toEqual(containing('Orders.on returned a Nack', 'late returned a Nack'));
    });

    it('is not warned of for data that only looks like a Nack', async () => {
      const Orders = classWith([AmqpSubscribe({ queue })], () => of({ requeue: true }, new (class Nack {})(), null));
      expect(await warningsAfterOne(await boot(Orders))).toEqual([]);
    });

    it("is told from HTTP by the guide's stand-in for isRabbitContext, also in a batch", async () => {
      const guide = readFileSync('docs/migrating-from-golevelup.md', 'utf8');
      const [, expression] = /`isRabbitContext\(context\)` +\| `([^`]+)`/.exec(guide)!;
      const isAmqp = new Function('AmqpContext', `return (context) => ${expression}`)(AmqpContext);
      const got = inbox();
      const other = uniqueName('batch');
      const asks = UseGuards({ canActivate: (context) => (got.add(isAmqp(context)), true) });
      const { publisher } = await boot(
        classWith([AmqpSubscribe({ queue }), AmqpSubscribe({ queue: other, batch }), asks], () => 1),
      );
      for (const target of [queue, other]) await publisher.sendToQueue(target, 1);
      expect(await got.received(2)).toEqual([true, true]);
      expect(isAmqp(new ExecutionContextHost([{}, {}]))).toBe(false);
    });
  });
});
