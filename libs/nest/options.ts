import type { FactoryProvider, ModuleMetadata, Type } from '@nestjs/common';
import { array, object, oneOf, optional, text } from '../core/schema.js';
import { runtimeShape, topologyShape, type RuntimeOptions, type TopologyOptions } from '../runtime/index.js';

export const DEFAULT_CONNECTION = 'default';

export const ENHANCER_KINDS = ['pipes', 'guards', 'interceptors', 'filters'] as const;
export type EnhancerKind = (typeof ENHANCER_KINDS)[number];

/** For `AmqpModule.forRoot`. They are checked at boot: an unknown key or a wrong value is `CONFIG_INVALID`. */
export interface AmqpModuleOptions extends RuntimeOptions {
  /** Which global enhancers run on handlers. Default: `['pipes']`, since the others are mostly written for HTTP. Local ones always run. */
  globalEnhancers?: readonly EnhancerKind[];
}

/** A provider that makes the options, for `useClass` or `useExisting`. */
export interface AmqpOptionsFactory {
  /** Called once, while Nest builds the module. */
  createAmqpOptions(): AmqpModuleOptions | Promise<AmqpModuleOptions>;
}

/** Give one of `useFactory`, `useClass` and `useExisting`. */
export interface AmqpModuleAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  /** The connection's name. It goes here, since tokens are needed before the factory runs. */
  name?: string;
  /** The providers that `useFactory` gets. */
  inject?: FactoryProvider['inject'];
  /** Makes the options, and may be async. */
  useFactory?: FactoryProvider<AmqpModuleOptions>['useFactory'];
  /** A class to make, and then ask for the options. */
  useClass?: Type<AmqpOptionsFactory>;
  /** A provider from `imports` to ask for the options. */
  useExisting?: Type<AmqpOptionsFactory>;
}

/** For `AmqpModule.forFeature`: topology that a feature module needs beside that of its handlers. */
export interface AmqpFeatureOptions extends TopologyOptions {
  /** Default: `'default'`. */
  connection?: string;
}

export const moduleOptions = object<AmqpModuleOptions>(
  { ...runtimeShape, globalEnhancers: optional(array(oneOf(...ENHANCER_KINDS))) },
  {
    uri: 'write url',
    urls: 'write url, which also takes an array',
    exchanges: 'write topology.exchanges',
    queues: 'write topology.queues',
    bindings: 'write topology.bindings',
    prefetch: 'write defaults.prefetch',
    prefetchCount: 'write defaults.prefetch',
    retry: 'write defaults.retry',
    connectionInitOptions: 'write startup',
  },
);

export const featureOptions = object<AmqpFeatureOptions>({ ...topologyShape, connection: optional(text) });
