import { randomUUID } from 'node:crypto';
import { Module, type DynamicModule, type Provider } from '@nestjs/common';
import { amqp091 } from '../amqp091/driver/index.js';
import { invalidConfig } from '../core/errors.js';
import { parse } from '../core/schema.js';
import { Runtime } from '../runtime/index.js';
import { notifyDriver, OPTIONS_OVERRIDE, type OptionsOverride } from './driver-override.js';
import { NestLogSink } from './internals/logger.js';
import { AmqpConsumingModule, REGISTRY } from './lifecycle.js';
import {
  DEFAULT_CONNECTION,
  featureOptions,
  moduleOptions,
  type AmqpFeatureOptions,
  type AmqpModuleAsyncOptions,
  type AmqpModuleOptions,
  type AmqpOptionsFactory,
} from './options.js';
import type { Registry } from './registry.js';
import { getAmqpToken, SERVICES, tokenOf } from './tokens.js';

/** Connects an app to a broker, declares its topology and runs its handlers. Import `forRoot` once, in the root module. */
@Module({ imports: [AmqpConsumingModule] })
export class AmqpModule {
  /** Makes one connection, whose services every module can inject. Call it once for each connection name. */
  static forRoot(options: AmqpModuleOptions): DynamicModule {
    // A factory, since Nest may serialize a module's metadata, and these options hold secrets.
    return AmqpModule.forRootAsync({ name: options?.name ?? undefined, useFactory: () => options });
  }

  /** `forRoot`, with options that come from other providers. */
  static forRootAsync(options: AmqpModuleAsyncOptions): DynamicModule {
    const { name = DEFAULT_CONNECTION, imports } = options;
    const runtime = tokenOf('runtime', name);
    const services = Object.values(SERVICES).map((Service) => ({
      provide: getAmqpToken(Service, name),
      inject: [runtime],
      useFactory: (instance: Runtime) => new Service(instance),
    }));
    return {
      module: AmqpModule,
      global: true,
      imports,
      providers: [
        ...optionsProviders(options, tokenOf('options', name)),
        {
          provide: runtime,
          inject: [tokenOf('options', name), REGISTRY, { token: OPTIONS_OVERRIDE, optional: true }],
          useFactory: (given: unknown, registry: Registry, override: OptionsOverride | undefined) =>
            createRuntime(name, override ? override.optionsFor(name, given) : given, registry),
        },
        ...services,
      ],
      exports: services.map(({ provide }) => provide),
    };
  }

  /** Adds a feature's exchanges, queues and bindings to a connection's topology. */
  static forFeature(options: AmqpFeatureOptions): DynamicModule {
    const useFactory = (registry: Registry) =>
      registry.addFeature(parse(featureOptions, options, 'Invalid forFeature() options'));
    // The token tells features apart where Nest identifies modules by their content.
    const provide = tokenOf('feature', randomUUID());
    return { module: AmqpModule, providers: [{ provide, inject: [REGISTRY], useFactory }] };
  }
}

function optionsProviders(options: AmqpModuleAsyncOptions, provide: string): Provider[] {
  const { useFactory, useClass, useExisting, inject } = options;
  const factoryClass = useClass ?? useExisting;
  if ([useFactory, useClass, useExisting].filter(Boolean).length !== 1) {
    throw invalidConfig('forRootAsync() needs exactly one of useFactory, useClass and useExisting');
  }
  if (factoryClass === undefined) return [{ provide, inject, useFactory: useFactory as () => AmqpModuleOptions }];
  const create = (factory: AmqpOptionsFactory) => factory.createAmqpOptions();
  const provider = { provide, inject: [factoryClass], useFactory: create };
  return useClass ? [useClass, provider] : [provider];
}

function createRuntime(name: string, given: unknown, registry: Registry): Runtime {
  const isDefault = name === DEFAULT_CONNECTION;
  const subject = `Invalid AmqpModule options${isDefault ? '' : ` for '${name}'`}`;
  const options = parse(moduleOptions, given, subject);
  if ((options.name ?? name) !== name) {
    throw invalidConfig(`${subject}: name goes beside the factory in forRootAsync(), not into its result`);
  }
  const logger = new NestLogSink(isDefault ? 'Amqp' : `Amqp:${name}`);
  const driver = options.driver ?? amqp091();
  const runtime = new Runtime({ ...options, name }, driver, logger);
  notifyDriver(runtime, driver);
  registry.addConnection(name, runtime);
  return runtime;
}
