import type { ArgumentMetadata } from '@nestjs/common';
import { isObservable } from 'rxjs';
import { messageOf } from '../../core/errors.js';
import {
  causeOf,
  parsePayload,
  readPayloads,
  Unprocessable,
  type BatchOptions,
  type Contract,
  type HandlerCall,
  type HandlerSource,
  type Invoke,
  type Log,
} from '../../runtime/index.js';
import { asNestException, FilterResponse } from '../exceptions.js';
import type { ContainerView } from '../internals/container.js';
import { Enhancers, type Chain } from '../internals/enhancers.js';
import { localEnhancersOf } from '../internals/local-enhancers.js';
import { PAYLOAD } from '../internals/metadata-keys.js';
import { runInHooks, type PreRequestHook } from '../internals/pre-request-hooks.js';
import { parkReasonOf, withParkReason } from '../parking-rules.js';
import type { HandlerMethod } from './explorer.js';
import { methodOf } from './methods.js';
import { warnOfNack, type CheckResult } from './nack.js';
import { arePlain, typeOf, type Parameter, type Parameters } from './parameters.js';
import { awaitResult } from './results.js';

/** How one decorator uses its method. */
export interface Usage {
  readonly batch: BatchOptions | undefined;
  /** Whether results and failures go back to a caller. */
  readonly answers: boolean;
  readonly contract: Contract | undefined;
}

/** A decorated method as the runtime calls it. */
export interface Invoker extends Pick<HandlerSource, 'invoke' | 'parsesPayload'> {
  /** Reads the enhancers again, since a lifecycle hook may have added some. */
  readonly refresh: () => void;
}

/** Calls the method directly if no enhancer applies to it, and else through Nest. */
export function createInvoker(
  handler: HandlerMethod,
  parameters: Parameters,
  usage: Usage,
  view: ContainerView,
  log: Log,
): Invoker {
  const { host, methodName, wrapper, label } = handler;
  const check = warnOfNack(label, log);
  const needsNest = () =>
    view.isScoped(wrapper) ||
    view.globals.anyRun ||
    view.preRequestHooks.length > 0 ||
    localEnhancersOf(handler, parameters).length > 0 ||
    !arePlain(parameters);
  const parsesPayload = needsNest();
  function throughNest(): Invoke | undefined {
    if (!needsNest()) return undefined;
    const invoker = new EnhancedInvoker(handler, parameters, { ...usage, parsesPayload, check }, view, log);
    return view.isScoped(wrapper) ? (call) => invoker.inScope(call) : invoker.forStaticHost();
  }

  let enhanced = throughNest();
  return {
    // The method is looked up for each call, so that a spy or a tracing wrapper put there later is seen.
    invoke: (call) =>
      enhanced
        ? enhanced(call)
        : awaitResult(methodOf(host, methodName).call(host, call.payload, call.context), call, check),
    parsesPayload,
    refresh: () => void (enhanced = throughNest()),
  };
}

interface EnhancedUsage extends Usage {
  /** False if the runtime has checked the payload against the contract already. */
  readonly parsesPayload: boolean;
  readonly check: CheckResult;
}

/** Runs a handler through Nest's pre-request hooks and its guards, interceptors, pipes and filters. */
class EnhancedInvoker {
  readonly #enhancers: Enhancers;
  /** Errors of pipes and guards that park the message. Noted aside, so that interceptors and filters see them as thrown. */
  readonly #parkReasons = new WeakMap<object, 'invalid' | 'refused'>();
  readonly #payloadParameter: Parameter;
  readonly #hooks: readonly PreRequestHook[];

  constructor(
    private readonly handler: HandlerMethod,
    parameters: Parameters,
    private readonly usage: EnhancedUsage,
    private readonly view: ContainerView,
    private readonly log: Log,
  ) {
    this.#hooks = view.preRequestHooks;
    const decorated = Object.entries(parameters).find(([key]) => typeOf(key) === PAYLOAD);
    this.#payloadParameter = decorated?.[1] ?? { index: 0, pipes: [] };
    const { batch, contract, parsesPayload } = usage;
    this.#enhancers = new Enhancers(view, handler, parameters, {
      pipesPayload: batch === undefined,
      readPayload: contract && parsesPayload && !batch ? (payload) => parseForNest(contract, payload) : undefined,
      hasSchema: contract !== undefined,
      onError: (error, source) => {
        const reason = parkReasonOf(error, source);
        if (reason) this.#parkReasons.set(error as object, reason);
      },
    });
  }

  /** Nest's chain holds on to the method, so it is made again when a spy or a wrapper has taken the method's place. */
  forStaticHost(): Invoke {
    const { host, methodName } = this.handler;
    const prepare = () => ({ method: methodOf(host, methodName), chain: this.#enhancers.chainFor({ host }) });
    let prepared = prepare();
    return (call) => {
      if (methodOf(host, methodName) !== prepared.method) prepared = prepare();
      return this.#run(prepared.chain, call);
    };
  }

  async inScope(call: HandlerCall): Promise<unknown> {
    const { payload, context } = call;
    // The shape of Nest's `RequestContext`, which its own transports inject as `REQUEST`.
    const pattern = (Array.isArray(context) ? context[0] : context).routingKey;
    const getters = { getPattern: () => pattern, getData: () => payload, getContext: () => context };
    const request = { pattern, data: payload, context, ...getters };
    const instances = await this.view.enter(this.handler.wrapper, request);
    return this.#run(this.#enhancers.chainFor(instances), call);
  }

  async #run(chain: Chain, call: HandlerCall): Promise<unknown> {
    try {
      const result = await (this.#hooks.length === 0 ? this.#call(chain, call) : this.#callInHooks(chain, call));
      const value = awaitResult(result, call, this.usage.check);
      return isObservable(result) ? await value : value;
    } catch (error) {
      return this.#filter(chain, error, call);
    }
  }

  #callInHooks(chain: Chain, call: HandlerCall): unknown {
    return runInHooks(this.#hooks, chain.contextOf(call.payload, call.context), () => this.#call(chain, call));
  }

  #call(chain: Chain, call: HandlerCall): unknown {
    return this.usage.batch ? this.#callWithBatch(chain, call) : chain.call(call.payload, call.context);
  }

  /** Pipes check each item by itself, so that an invalid one is parked and the rest are handled. */
  #callWithBatch(chain: Chain, call: HandlerCall): unknown {
    const pipes = chain.pipesOf(this.#payloadParameter);
    const metatype = this.usage.batch?.type ?? Object;
    const metadata = { ...this.#payloadParameter, type: 'body', metatype } as ArgumentMetadata;
    const applyPipes = async (item: unknown): Promise<unknown> => {
      try {
        for (const pipe of pipes) item = await pipe.transform(item, metadata);
        return item;
      } catch (error) {
        throw withParkReason(error, 'pipe');
      }
    };
    const next = () => chain.call(call.payload, call.context);
    return pipes.length === 0 ? next() : readPayloads(call, applyPipes, next);
  }

  /** A filter handles an error by returning a value or an Observable that completes. If it returns nothing, the error stands. */
  async #filter(chain: Chain, error: unknown, call: HandlerCall): Promise<unknown> {
    const { payload, context } = call;
    let failure = error;
    try {
      const answer = await chain.filter(error, payload, context);
      if (answer !== undefined && answer !== null) {
        const result = await awaitResult(answer, call, this.usage.check);
        call.filtered = true;
        // Needed with manual acks, since the handler threw before it could ack.
        if (!this.usage.answers) for (const handled of [context].flat()) handled.ack();
        return result;
      }
    } catch (thrown) {
      const { name, stack } = (thrown ?? {}) as Partial<Error>;
      if (name === 'TypeError' && thrown !== error) {
        // That is how a filter written for HTTP fails, and it must not hide the real error.
        const { label } = this.handler;
        this.log.error(`${label}'s filters`, `An exception filter of ${label} broke: ${messageOf(thrown)}`, thrown);
      } else if (typeof stack === 'string') {
        failure = thrown;
      } else if (this.usage.answers) {
        // It goes to the caller. For an event it is dropped, since the original error decides about a retry.
        failure = new FilterResponse(thrown, error);
      }
    }
    const reason = typeof error === 'object' && error !== null ? this.#parkReasons.get(error) : undefined;
    throw reason ? new Unprocessable(reason, failure) : failure;
  }
}

/** Fails as a `ValidationPipe` would. */
async function parseForNest(contract: Contract, payload: unknown): Promise<unknown> {
  try {
    return await parsePayload(contract, payload);
  } catch (error) {
    throw asNestException(causeOf(error));
  }
}
