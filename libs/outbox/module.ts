import { Module, type DynamicModule } from '@nestjs/common';
import { invalidConfig } from '../core/errors.js';
import { REGISTRY } from '../nest/lifecycle.js';
import { AmqpModule } from '../nest/module.js';
import type { Registry } from '../nest/registry.js';
import { resolveOptions, type AmqpOutboxAsyncOptions, type AmqpOutboxOptions } from './options.js';
import { AmqpOutbox } from './outbox.js';
import { OutboxService } from './service.js';

const OPTIONS = 'nestjs-amqp-kit:outbox-options';

/** Provides `AmqpOutbox` to every module, and serves the handlers' `inbox` option. Import it once, beside `AmqpModule`. */
@Module({ imports: [AmqpModule] })
export class AmqpOutboxModule {
  /** For a pool that is made outside Nest. */
  static forRoot(options: AmqpOutboxOptions): DynamicModule {
    // A factory, since Nest may serialize a module's metadata, and a pool holds secrets.
    return AmqpOutboxModule.forRootAsync({ useFactory: () => options });
  }

  /** `forRoot`, with options that come from other providers. */
  static forRootAsync({ imports, inject, useFactory }: AmqpOutboxAsyncOptions): DynamicModule {
    if (typeof useFactory !== 'function') throw invalidConfig('AmqpOutboxModule.forRootAsync() needs useFactory');
    const create = (given: unknown, registry: Registry) => {
      const service = new OutboxService(resolveOptions(given));
      registry.addExtensions(service);
      return new AmqpOutbox(service);
    };
    return {
      module: AmqpOutboxModule,
      global: true,
      imports,
      providers: [
        { provide: OPTIONS, inject, useFactory },
        { provide: AmqpOutbox, inject: [OPTIONS, REGISTRY], useFactory: create },
      ],
      exports: [AmqpOutbox],
    };
  }
}
