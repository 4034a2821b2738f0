/** One replica of a service. It uses only the first release's API, so that it runs on every build. */
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Controller, Injectable, NotFoundException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern, MessagePattern, Payload, RpcException } from '@nestjs/microservices';
import {
  AmqpClientProxy,
  AmqpConnection,
  AmqpContext,
  AmqpError,
  AmqpRpc,
  AmqpServer,
  AmqpServerContext,
  AmqpSubscribe,
  type AmqpModuleOptions,
  type OffsetStore,
} from 'nestjs-amqp-kit';
import { rabbitStream } from 'nestjs-amqp-kit/stream';
import { lastValueFrom, range, toArray, type Observable } from 'rxjs';
import { until } from '../support/expect.js';
import { moduleOf, RETRY_MS, Scene, streamUrl, url } from '../support/scene.js';

export type Names = Record<'exchange' | 'orders' | 'quotes' | 'transport' | 'archive' | 'stream', string>;
export type Worker = 'orders' | 'quotes' | 'transport';

export interface Settings {
  names: Names;
  mode: 'declare' | 'check';
  sideQueues: 'quorum' | 'classic';
}

const retry = { delaysMs: [RETRY_MS, RETRY_MS] };

/** Its consumers are paused until told otherwise, so that a test decides which build gets a message. */
export class Replica {
  #scene = new Scene();
  #names!: Names;
  #services!: Awaited<ReturnType<Scene['boot']>>;
  #server!: AmqpServer;
  #client!: AmqpClientProxy;
  #onMessage?: (payload: unknown, context: AmqpContext) => Promise<void>;

  async start({ names, mode, sideQueues }: Settings): Promise<void> {
    const { exchange, orders, quotes, transport, archive, stream } = (this.#names = names);
    const onMessage = (payload: unknown, context: AmqpContext) => this.#onMessage!(payload, context);

    @Injectable()
    class Shop {
      @AmqpSubscribe({ name: 'orders', exchange, routingKey: 'order.{region}', queue: orders, retry })
      charge(order: unknown, context: AmqpContext) {
        return onMessage(order, context);
      }

      @AmqpRpc({ name: 'quotes', exchange, routingKey: 'quote', queue: quotes })
      quote(count: number) {
        if (count < 0) throw new NotFoundException('no such quote');
        return count === 0 ? undefined : range(1, count);
      }
    }

    @Controller()
    class Maths {
      @EventPattern('order.eu')
      charge(@Payload() order: unknown, @Ctx() context: AmqpServerContext) {
        return onMessage(order, context.getAmqpContext());
      }

      @MessagePattern({ command: 'count' })
      count(count: number) {
        if (count < 0) throw new RpcException({ reason: 'negative' });
        return range(1, count);
      }
    }

    const common = { url, sideQueues: { type: sideQueues } };
    const queues = [
      { name: archive, type: 'quorum', messageTtlMs: 60_000, maxLength: 10, singleActiveConsumer: true },
      { name: stream, type: 'stream', maxAge: '1D' },
    ] as const;
    this.#services = await this.#scene.boot({ ...common, topology: { mode, queues } }, [Shop]);

    const options = { ...common, name: 'transport', queue: transport, retry, topology: { mode } };
    this.#server = new AmqpServer(options);
    const microservice = { strategy: this.#server, logger: false } as const;
    const app = await NestFactory.createMicroservice(moduleOf({ controllers: [Maths] }), microservice);
    await this.#scene.closing(app).listen();
    this.#client = this.#scene.closing(new AmqpClientProxy(options));
    for (const worker of ['orders', 'quotes', 'transport'] as const) await this.#subscription(worker).pause();
  }

  async stop(): Promise<void> {
    await this.#scene.close();
    this.#scene = new Scene();
  }

  resume(worker: Worker): Promise<void> {
    return this.#subscription(worker).resume();
  }

  async send(worker: Worker, order: object): Promise<void> {
    const options = { messageId: 'one', headers: { shop: 7 } };
    if (worker === 'transport') await this.#client.emit('order.eu', order);
    else await this.#services.publisher.publish(this.#names.exchange, 'order.eu', order, options);
  }

  /** Takes one message, fails it with `error` if there is one, and tells what the handler saw. */
  async handleOne(worker: Worker, error?: string) {
    let seen: (Pick<AmqpContext, 'exchange' | 'routingKey' | 'attempt' | 'headers'> & { payload: unknown }) | undefined;
    this.#onMessage = async (payload, { exchange, routingKey, attempt, headers }) => {
      await this.#subscription(worker).pause();
      seen = { payload, exchange, routingKey, attempt, headers };
      if (error) throw new Error(error);
    };
    await this.resume(worker);
    return until(() => seen, 'a message');
  }

  async parked(worker: Worker) {
    return (await this.#deadLetters(worker).list(this.#names[worker])).map((letter) => ({ ...letter }));
  }

  replay(worker: Worker): Promise<number> {
    return this.#deadLetters(worker).replay(this.#names[worker]);
  }

  request(count: number) {
    return outcomeOf(this.#services.rpc.request(this.#names.exchange, 'quote', count));
  }

  requestStream(count: number) {
    return outcomeOf(this.#services.rpc.requestStream(this.#names.exchange, 'quote', count));
  }

  requestByTransport(count: number) {
    return outcomeOf(this.#client.send({ command: 'count' }, count));
  }

  /**
   * Starts a reader, appends `payloads`, and stops once it has read the last. Resolves with all that it read.
   * The offset is kept in `file`, or without one in the broker.
   */
  async appendAndRead(payloads: string[], file?: string): Promise<string[]> {
    const protocol: Partial<AmqpModuleOptions> = file ? {} : { url: streamUrl, driver: rabbitStream() };
    const { app, connection, publisher } = await this.#scene.boot(protocol);
    const read: string[] = [];
    await connection.subscribe<string>(
      {
        queue: { name: this.#names.stream, type: 'stream', maxAge: '1D' },
        stream: { from: 'first', consumer: 'mileage', offsets: file ? storeIn(file) : 'broker' },
      },
      (payload) => read.push(payload),
    );
    for (const payload of payloads) {
      await publisher.sendToQueue(this.#names.stream, payload, file ? {} : { producer: 'gateway' });
    }
    await until(() => read.includes(payloads.at(-1)!), 'the last message');
    await app.close();
    return read;
  }

  #subscription(worker: Worker) {
    const connection = worker === 'transport' ? this.#server.unwrap<AmqpConnection>() : this.#services.connection;
    return connection.subscription(worker);
  }

  #deadLetters(worker: Worker) {
    return (worker === 'transport' ? this.#server : this.#services).deadLetters;
  }
}

function outcomeOf(replies: Observable<unknown>): Promise<{ replies?: unknown[]; error?: unknown }> {
  return lastValueFrom(replies.pipe(toArray())).then(
    (all) => ({ replies: all }),
    (error: unknown) => ({ error: error instanceof AmqpError ? { code: error.code, remote: error.remote } : error }),
  );
}

/** Keyed as a user's store would be, so that another stream or consumer name finds nothing. */
function storeIn(file: string): OffsetStore {
  const pathOf = (stream: string, consumer: string) => `${file}.${stream}.${consumer}`;
  return {
    load: (...key) => (existsSync(pathOf(...key)) ? readFileSync(pathOf(...key), 'utf8') : undefined),
    save: (stream, consumer, offset) => writeFileSync(pathOf(stream, consumer), String(offset)),
  };
}
