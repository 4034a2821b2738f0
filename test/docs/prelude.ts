/** What an example in the manual may use without importing or declaring it. The other entry points it must import. */
import type { DynamicModule } from '@nestjs/common';
import type { AmqpConnection, AmqpDeadLetters, AmqpPublisher, AmqpRpcClient } from 'nestjs-amqp-kit';
import type { Delivery } from 'nestjs-amqp-kit/client';

export * from '@nestjs/common';
export { NestFactory } from '@nestjs/core';
export { ClientsModule, Ctx, Payload, RpcException } from '@nestjs/microservices';
export { HealthCheck, HealthCheckService } from '@nestjs/terminus';
export { Test } from '@nestjs/testing';
export * from 'nestjs-amqp-kit';
export { readFileSync } from 'node:fs';
export { defer, firstValueFrom, retry, tap, timeout } from 'rxjs';

// Injected

export declare const connection: AmqpConnection;
export declare const deadLetters: AmqpDeadLetters;
export declare const publisher: AmqpPublisher;
export declare const rpc: AmqpRpcClient;

// Other packages, as far as the examples use them

export declare const ConfigModule: DynamicModule;
export declare class ConfigService {
  get<T = string>(key: string): T | undefined;
  getOrThrow<T = string>(key: string): T;
}
export declare class Redis {
  hget(key: string, field: string): Promise<string | null>;
  hset(key: string, field: string, value: string): Promise<number>;
}
export declare function pack(value: unknown): Buffer;
export declare function unpack(bytes: Buffer): unknown;

// The reader's own app

export declare class AppModule {}
export declare class OffsetsModule {}
export declare class CardDeclined extends Error {}

declare class Entity {
  id: string;
}
export {
  Entity as EventDto,
  Entity as Invoice,
  Entity as Order,
  Entity as OrderDto,
  Entity as PaymentDto,
  Entity as Reading,
  Entity as ReadingDto,
  Entity as UserDto,
};
export declare const order: Entity, position: Entity, reading: Entity;

export declare const url: string, mainUrl: string, auditUrl: string, username: string, password: string;
export declare const id: string, key: string, ca: Buffer, cert: Buffer;
export declare const lines: string[], body: Buffer, delivery: Delivery;

export declare class Bank {
  charge(order: Entity, region: string): Promise<void>;
}
export declare const database: { insert(rows: Entity[]): Promise<void> };
export declare const users: { cursor(): AsyncIterable<Entity> };
export declare const outbox: {
  keep(order: Entity): Promise<void>;
};
export declare function fetchToken(): Promise<{ access_token: string; expires_in: number }>;
