import type { ArgumentMetadata, ArgumentsHost, ExecutionContext, PipeTransform } from '@nestjs/common';
import { ExternalContextCreator, type ContextId } from '@nestjs/core';
import type { HandlerMethod } from '../discovery/explorer.js';
import { decoratedMethodOf, type Method } from '../discovery/methods.js';
import { parameterValues, type Parameter, type Parameters } from '../discovery/parameters.js';
import type { ContainerView, Instances } from './container.js';
import { avoidAsyncResourceBind, type InterceptorsConsumer } from './interceptors.js';
import { CONTEXT, PAYLOAD } from './metadata-keys.js';
import { withMembers } from './types.js';

const OWN_PARAMETERS = 'nestjs-amqp-kit:parameters';
const CONTEXT_TYPE = 'rpc';

const USED_METHODS = ['getContextModuleKey', 'transformToResult', 'getParamValue', 'createGuardsFn'] as const;
const USED_FIELDS = ['contextUtils', 'filtersContextCreator', 'interceptorsConsumer', 'pipesContextCreator'] as const;

type Lookup<T> = { create(instance: object, method: Method, module: string, id?: ContextId, inquirer?: string): T };

interface Creator extends Pick<ExternalContextCreator, 'create'> {
  getContextModuleKey(): string;
  /** Missing before Nest 11.2. */
  getHostModuleKey?(): string;
  transformToResult(result: unknown): unknown;
  getParamValue(value: unknown, metadata: ArgumentMetadata, pipes: PipeTransform[]): Promise<unknown>;
  createGuardsFn(...args: unknown[]): ((args: unknown[]) => Promise<void>) | null;
  contextUtils: {
    getContextFactory(type: string, instance: object, method: Method): (args: unknown[]) => ExecutionContext;
  };
  filtersContextCreator: Lookup<{ invokeCustomFilters(error: unknown, host: ArgumentsHost): unknown }>;
  interceptorsConsumer: InterceptorsConsumer;
  pipesContextCreator: Lookup<PipeTransform[]> & {
    createConcreteContext(pipes: Parameter['pipes'], id?: ContextId, inquirer?: string): PipeTransform[];
  };
}

/** A handler's enhancers, resolved for one instance in one context. */
export interface Chain {
  /** Guards, interceptors, pipes and the method. Resolves with what they return, an Observable included. */
  call(payload: unknown, context: unknown): Promise<unknown>;
  /** What the matching exception filter returns; `undefined` or `null` if none matches. */
  filter(error: unknown, payload: unknown, context: unknown): unknown;
  /** What enhancers are told of a call. */
  contextOf(payload: unknown, context: unknown): ExecutionContext;
  /** The pipes that apply to `parameter`. */
  pipesOf(parameter: Parameter): PipeTransform[];
}

export interface EnhancerHooks {
  /** Told of an error as it leaves a pipe or a guard. */
  onError(error: unknown, source: 'pipe' | 'guard'): void;
  /** False if the caller runs the payload's pipes itself. */
  readonly pipesPayload: boolean;
  /** Replaces the payload, after the guards and before all else. It fails as a pipe does. */
  readonly readPayload?: (payload: unknown) => unknown;
  /** Whether a contract checks the payload. Pipes then must not validate it again by its declared type. */
  readonly hasSchema: boolean;
}

/** Nest's own machinery for running enhancers, set up for one handler. */
export class Enhancers {
  readonly #creator: Creator;
  readonly #module: string;

  constructor(
    private readonly view: ContainerView,
    private readonly handler: HandlerMethod,
    parameters: Parameters,
    hooks: EnhancerHooks,
  ) {
    Reflect.defineMetadata(OWN_PARAMETERS, parameters, handler.host.constructor, handler.methodName);
    const made = ExternalContextCreator.fromContainer(view.container as never);
    const creator = withMembers<Creator>(made, 'ExternalContextCreator', [...USED_METHODS, ...USED_FIELDS]);
    this.#creator = creator;
    this.#module = withMembers<{ token: string }>(handler.wrapper.host, 'Module', ['token']).token;

    // Nest looks for the module by class, misses controllers and custom tokens, and then silently skips their guards.
    creator.getContextModuleKey = creator.getHostModuleKey = () => this.#module;
    // Nest would reduce an Observable to its last value, and fail on an empty one.
    creator.transformToResult = (result) => result;
    avoidAsyncResourceBind(creator.interceptorsConsumer);

    const rethrow = (from: 'pipe' | 'guard') => (error: unknown) => {
      hooks.onError(error, from);
      throw error;
    };
    const [fromPipe, fromGuard] = [rethrow('pipe'), rethrow('guard')];
    const getParamValue = creator.getParamValue.bind(creator);
    // A pipe on the method or class that parses with a schema would refuse the context, and with it every message.
    const unpiped: unknown[] = hooks.pipesPayload ? [CONTEXT] : [CONTEXT, PAYLOAD];
    const shown = (metadata: ArgumentMetadata): ArgumentMetadata =>
      hooks.hasSchema && (metadata.type as unknown) === PAYLOAD ? { ...metadata, metatype: Object } : metadata;
    creator.getParamValue = (value, metadata, pipes) =>
      pipes.length > 0 && !unpiped.includes(metadata.type)
        ? getParamValue(value, shown(metadata), pipes).catch(fromPipe)
        : Promise.resolve(value);
    const createGuardsFn = creator.createGuardsFn.bind(creator);
    creator.createGuardsFn = (...args) => {
      const guard = createGuardsFn(...args);
      const { readPayload } = hooks;
      if (readPayload === undefined) return guard && ((values) => guard(values).catch(fromGuard));
      // Nest hands this same array on to interceptors and parameters.
      return async (values) => {
        await guard?.(values).catch(fromGuard);
        try {
          values[0] = await readPayload(values[0]);
        } catch (error) {
          fromPipe(error);
        }
      };
    };
  }

  chainFor({ host: instance, contextId, globals }: Instances): Chain {
    const { methodName, wrapper } = this.handler;
    const creator = this.#creator;
    const method = decoratedMethodOf(instance, methodName);
    const scope = [contextId, wrapper.id] as const;
    // Filters are left to the caller: Nest's own step logs every error, and takes a filter's empty promise for success.
    const flags = { guards: true, interceptors: true, filters: false };
    const target = [instance, method, methodName] as const;
    const withGlobals = <T>(create: () => T): T => this.view.globals.lend(globals, create);
    const lookUp = <T>(lookup: Lookup<T>): T =>
      withGlobals(() => lookup.create(instance, method, this.#module, ...scope));
    const contextOf = (...args: unknown[]) =>
      creator.contextUtils.getContextFactory(CONTEXT_TYPE, instance, method)(args);
    return {
      call: withGlobals(() =>
        creator.create(...target, OWN_PARAMETERS, parameterValues, ...scope, flags, CONTEXT_TYPE),
      ),
      filter: (error, ...args) => lookUp(creator.filtersContextCreator).invokeCustomFilters(error, contextOf(...args)),
      contextOf,
      pipesOf: ({ pipes }) => [
        ...lookUp(creator.pipesContextCreator),
        ...creator.pipesContextCreator.createConcreteContext(pipes, ...scope),
      ],
    };
  }
}
