import type {
  CanActivate,
  ExceptionFilter,
  FactoryProvider,
  ModuleMetadata,
  NestInterceptor,
  PipeTransform,
  Type,
} from '@nestjs/common';
import { array, convert, object, optional, text } from '../core/schema.js';
import { runtimeShape, topologyShape, type RuntimeOptions, type TopologyOptions } from '../runtime/index.js';

export const DEFAULT_CONNECTION = 'default';

export const ENHANCER_KINDS = ['pipes', 'guards', 'interceptors', 'filters'] as const;
export type EnhancerKind = (typeof ENHANCER_KINDS)[number];
/** The class of a pipe, a guard, an interceptor or an exception filter. */
export type EnhancerClass = abstract new (
  ...args: never[]
) => PipeTransform | CanActivate | NestInterceptor | ExceptionFilter;

/** For `AmqpModule.forRoot`. They are checked at boot: an unknown key or a wrong value is `CONFIG_INVALID`. */
export interface AmqpModuleOptions extends RuntimeOptions {
  /**
   * Which global enhancers run on handlers: whole kinds, and single ones by their class, as in `['pipes', TenantGuard]`.
   * Default: `['pipes']`, since the others are mostly written for HTTP. Local ones always run.
   */
  globalEnhancers?: readonly (EnhancerKind | EnhancerClass)[];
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

const globalEnhancer = convert(`one of ${ENHANCER_KINDS.map((kind) => `'${kind}'`).join(', ')}, or a class`, (value) =>
  typeof value === 'function' && value.prototype
    ? (value as EnhancerClass)
    : ENHANCER_KINDS.find((kind) => kind === value),
);

export const moduleOptions = object<AmqpModuleOptions>(
  { ...runtimeShape, globalEnhancers: optional(array(globalEnhancer)) },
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
