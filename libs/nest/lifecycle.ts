/**
 * Two internal modules put our hooks around everyone else's:
 *
 *     connect and declare → other modules start → consume … drain → other modules stop → close
 *
 * So publishing works in every other hook, and no handler runs while one of its dependencies isn't there.
 */
import {
  Global,
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import { AmqpHealthIndicator } from './health.js';
import { placeHooks } from './internals/hook-order.js';
import { Registry } from './registry.js';

export const REGISTRY = 'nestjs-amqp-kit:registry';

@Global()
@Module({
  providers: [
    {
      provide: REGISTRY,
      inject: [ModulesContainer, ModuleRef],
      useFactory: (modules: ModulesContainer, ref: ModuleRef) => new Registry(modules, ref),
    },
    {
      provide: AmqpHealthIndicator,
      inject: [REGISTRY],
      useFactory: (registry: Registry) => new AmqpHealthIndicator(registry),
    },
  ],
  exports: [REGISTRY, AmqpHealthIndicator],
})
export class AmqpCoreModule implements OnModuleInit, OnApplicationShutdown {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(REGISTRY) private readonly registry: Registry,
  ) {
    placeHooks(modules, AmqpCoreModule, 'outermost');
  }

  onModuleInit(): Promise<void> {
    return this.registry.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.registry.close();
  }
}

@Module({ imports: [AmqpCoreModule] })
export class AmqpConsumingModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(REGISTRY) private readonly registry: Registry,
  ) {
    placeHooks(modules, AmqpConsumingModule, 'innermost');
  }

  onApplicationBootstrap(): Promise<void> {
    return this.registry.consume();
  }

  onModuleDestroy(): Promise<void> {
    return this.registry.drain();
  }
}
