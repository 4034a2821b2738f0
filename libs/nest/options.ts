import type { FactoryProvider, ModuleMetadata, Type } from '@nestjs/common';
import { array, object, oneOf, optional, text } from '../core/schema.js';
import { runtimeShape, type RuntimeOptions } from '../runtime/options/runtime-options.js';
import { topologyShape, type TopologyOptions } from '../runtime/options/topology-options.js';

export const DEFAULT_CONNECTION = 'default';

export const ENHANCER_KINDS = ['pipes', 'guards', 'interceptors', 'filters'] as const;
export type EnhancerKind = (typeof ENHANCER_KINDS)[number];

export interface AmqpModuleOptions extends RuntimeOptions {
  /** Which global enhancers run on handlers. Default: `['pipes']`, since the others are mostly written for HTTP. Local ones always run. */
  globalEnhancers?: readonly EnhancerKind[];
}

export interface AmqpOptionsFactory {
  createAmqpOptions(): AmqpModuleOptions | Promise<AmqpModuleOptions>;
}

/** Give one of `useFactory`, `useClass` and `useExisting`. */
export interface AmqpModuleAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  /** The connection's name. It goes here, since tokens are needed before the factory runs. */
  name?: string;
  inject?: FactoryProvider['inject'];
  useFactory?: FactoryProvider<AmqpModuleOptions>['useFactory'];
  useClass?: Type<AmqpOptionsFactory>;
  useExisting?: Type<AmqpOptionsFactory>;
}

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
