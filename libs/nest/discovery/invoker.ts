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
import { parkReasonOf, withParkReason } from '../parking-rules.js';
import type { HandlerMethod } from './explorer.js';
import { methodOf } from './methods.js';
import { arePlain, PAYLOAD, typeOf, type Parameter, type Parameters } from './parameters.js';
import { awaitResult } from './results.js';

/** How one decorator uses its method. */
export interface Usage {
  readonly batch: BatchOptions | undefined;
  /** Whether results and failures go back to a caller. */
  readonly answers: boolean;
  readonly contract: Contract | undefined;
}

/** Calls the method directly if no enhancer applies to it, and else through Nest. */
export function createInvoke(
  handler: HandlerMethod,
  parameters: Parameters,
  usage: Usage,
  view: ContainerView,
  log: Log,
): Pick<HandlerSource, 'invoke' | 'parsesPayload'> {
  const { host, methodName, wrapper } = handler;
  const scoped = view.isScoped(wrapper);
  if (!scoped && !view.hasGlobals && localEnhancersOf(handler, parameters).length === 0 && arePlain(parameters)) {
    // Looked up for each call, so that a spy or a tracing wrapper put there later is seen.
    return { invoke: (call) => awaitResult(methodOf(host, methodName).call(host, call.payload, call.context), call) };
  }
  const invoker = new EnhancedInvoker(handler, parameters, usage, view, log);
  return { invoke: scoped ? (call) => invoker.inScope(call) : invoker.forStaticHost(), parsesPayload: true };
}

/** Runs a handler through its guards, interceptors, pipes and filters. */
class EnhancedInvoker {
  readonly #enhancers: Enhancers;
  /** Errors of pipes and guards that park the message. Noted aside, so that interceptors and filters see them as thrown. */
  readonly #parkReasons = new WeakMap<object, 'invalid' | 'refused'>();
  readonly #payloadParameter: Parameter;

  constructor(
    private readonly handler: HandlerMethod,
    parameters: Parameters,
    private readonly usage: Usage,
    private readonly view: ContainerView,
    private readonly log: Log,
  ) {
    const decorated = Object.entries(parameters).find(([key]) => typeOf(key) === PAYLOAD);
    this.#payloadParameter = decorated?.[1] ?? { index: 0, pipes: [] };
    const { batch, contract } = usage;
    this.#enhancers = new Enhancers(view, handler, parameters, {
      pipesPayload: batch === undefined,
      readPayload: contract && !batch ? (payload) => parseForNest(contract, payload) : undefined,
      hasSchema: contract !== undefined,
      onError: (error, source) => {
        const reason = parkReasonOf(error, source);
        if (reason) this.#parkReasons.set(error as object, reason);
      },
    });
  }

  forStaticHost(): Invoke {
    const chain = this.#enhancers.chainFor(this.handler.host);
    return (call) => this.#enter(chain, call);
  }

  async inScope(call: HandlerCall): Promise<unknown> {
    const { payload, context } = call;
    // The shape of Nest's `RequestContext`, which its own transports inject as `REQUEST`.
    const pattern = (Array.isArray(context) ? context[0] : context).routingKey;
    const getters = { getPattern: () => pattern, getData: () => payload, getContext: () => context };
    const request = { pattern, data: payload, context, ...getters };
    const { contextId, instance } = await this.view.enter(this.handler.wrapper, request);
    return this.#enter(this.#enhancers.chainFor(instance, contextId), call);
  }

  #enter(chain: Chain, call: HandlerCall): unknown {
    return this.usage.batch ? this.#runBatch(chain, call) : this.#run(chain, call);
  }

  async #run(chain: Chain, call: HandlerCall): Promise<unknown> {
    try {
      const result = await chain.call(call.payload, call.context);
      return isObservable(result) ? await awaitResult(result, call) : result;
    } catch (error) {
      return this.#filter(chain, error, call);
    }
  }

  /** Pipes check each item by itself, so that an invalid one is parked and the rest are handled. */
  #runBatch(chain: Chain, call: HandlerCall): unknown {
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
    return pipes.length === 0 ? this.#run(chain, call) : readPayloads(call, applyPipes, () => this.#run(chain, call));
  }

  /** A filter handles an error by returning a value or an Observable that completes. If it returns nothing, the error stands. */
  async #filter(chain: Chain, error: unknown, call: HandlerCall): Promise<unknown> {
    const { payload, context } = call;
    let failure = error;
    try {
      const answer = await chain.filter(error, payload, context);
      if (answer !== undefined && answer !== null) {
        const result = await awaitResult(answer, call);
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
