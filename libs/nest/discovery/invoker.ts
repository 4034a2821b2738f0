import type { ArgumentMetadata } from '@nestjs/common';
import { isObservable } from 'rxjs';
import { messageOf } from '../../core/errors.js';
import {
  JobContext,
  Unprocessable,
  type AmqpContext,
  type BatchOptions,
  type Contract,
  type Invoke,
  type Log,
} from '../../runtime/index.js';
import { checkingPayloads, readPayload } from '../contracts/handlers.js';
import { Filtered, isVerdict } from '../exceptions.js';
import type { ContainerView } from '../internals/container.js';
import { Enhancers, type Chain } from '../internals/enhancers.js';
import { localEnhancersOf } from '../internals/local-enhancers.js';
import type { HandlerMethod } from './explorer.js';
import { methodOf } from './methods.js';
import { arePlain, PAYLOAD, typeOf, type Parameter, type Parameters } from './parameters.js';
import { settle, type Contexts, type Emit } from './results.js';

/** How one decorator uses its method. */
export interface Usage {
  readonly batch: BatchOptions | undefined;
  /** Whether results and failures go back to a caller. */
  readonly answers: boolean;
  readonly contract: Contract | undefined;
}

/** The cheapest way to run a handler that honours all that applies to it. */
export function createInvoke(
  handler: HandlerMethod,
  parameters: Parameters,
  usage: Usage,
  view: ContainerView,
  log: Log,
): Invoke {
  const { host, methodName, wrapper } = handler;
  const scoped = view.isScoped(wrapper);
  if (!scoped && !view.hasGlobals && localEnhancersOf(handler, parameters).length === 0 && arePlain(parameters)) {
    // Looked up for each call, so that a spy or a tracing wrapper put there later is seen.
    const call: Invoke = (payload, context, emit) =>
      settle(methodOf(host, methodName).call(host, payload, context), context, emit);
    return usage.contract ? checkingPayloads(usage.contract, call) : call;
  }
  const invoker = new EnhancedInvoker(handler, parameters, usage, view, log);
  return scoped ? (payload, context, emit) => invoker.inScope(payload, context, emit) : invoker.forStaticHost();
}

/** Runs a handler through its guards, interceptors, pipes and filters. */
class EnhancedInvoker {
  readonly #enhancers: Enhancers;
  /** Errors with which a pipe or a guard judged the message. They pass interceptors and filters unwrapped. */
  readonly #verdicts = new WeakMap<object, 'invalid' | 'refused'>();
  readonly #payloadParameter: Parameter;

  constructor(
    private readonly handler: HandlerMethod,
    parameters: Parameters,
    private readonly usage: Usage,
    private readonly view: ContainerView,
    private readonly log: Log,
  ) {
    this.#payloadParameter = Object.entries(parameters).find(([key]) => typeOf(key) === PAYLOAD)?.[1] ?? {
      index: 0,
      pipes: [],
    };
    const { batch, contract } = usage;
    this.#enhancers = new Enhancers(view, handler, parameters, {
      pipesPayload: batch === undefined,
      readPayload: contract && !batch ? (payload) => readPayload(contract, payload) : undefined,
      hasSchema: contract !== undefined,
      onError: (error, from) =>
        isVerdict(error) && this.#verdicts.set(error as object, from === 'pipe' ? 'invalid' : 'refused'),
    });
  }

  forStaticHost(): Invoke {
    const chain = this.#enhancers.chainFor(this.handler.host);
    return (payload, context, emit) => this.#enter(chain, payload, context, emit);
  }

  async inScope(payload: unknown, context: Contexts, emit?: Emit): Promise<unknown> {
    // The shape of Nest's `RequestContext`, which its own transports inject as `REQUEST`.
    const pattern = (Array.isArray(context) ? context[0] : context).routingKey;
    const request = {
      pattern,
      data: payload,
      context,
      getPattern: () => pattern,
      getData: () => payload,
      getContext: () => context,
    };
    const { contextId, instance } = await this.view.enter(this.handler.wrapper, request);
    return this.#enter(this.#enhancers.chainFor(instance, contextId), payload, context, emit);
  }

  #enter(chain: Chain, payload: unknown, context: Contexts, emit?: Emit): Promise<unknown> {
    return Array.isArray(context)
      ? this.#runBatch(chain, payload as unknown[], context)
      : this.#run(chain, payload, context, emit);
  }

  async #run(chain: Chain, payload: unknown, context: Contexts, emit?: Emit): Promise<unknown> {
    try {
      const result = await chain.call(payload, context);
      return isObservable(result) ? await settle(result, context, emit) : result;
    } catch (error) {
      return this.#filter(chain, error, payload, context, emit);
    }
  }

  /** Pipes check each item by itself, so that an invalid one is parked and the rest are handled. */
  async #runBatch(chain: Chain, payloads: unknown[], contexts: AmqpContext[]): Promise<unknown> {
    const pipes = chain.pipesOf(this.#payloadParameter);
    const metadata = {
      ...this.#payloadParameter,
      type: 'body',
      metatype: this.usage.batch?.type ?? Object,
    } as ArgumentMetadata;
    const { contract } = this.usage;
    const valid: unknown[] = [];
    const validContexts: AmqpContext[] = [];
    for (const [index, context] of contexts.entries()) {
      try {
        let item = contract ? await readPayload(contract, payloads[index]) : payloads[index];
        for (const pipe of pipes) item = await pipe.transform(item, metadata);
        valid.push(item);
        validContexts.push(context);
      } catch (error) {
        if (isVerdict(error)) context.deadLetter(new Unprocessable('invalid', error));
        else JobContext.fail(context, error);
      }
    }
    return valid.length > 0 ? this.#run(chain, valid, validContexts) : undefined;
  }

  /** A filter handles an error by returning a value or an Observable that completes. One that returns nothing has only looked. */
  async #filter(chain: Chain, error: unknown, payload: unknown, context: Contexts, emit?: Emit): Promise<unknown> {
    let failure = error;
    try {
      const answer = await chain.filter(error, payload, context);
      if (answer !== undefined && answer !== null) {
        const result = await settle(answer, context, emit);
        // With manual acks no one else would: the handler has thrown.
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
        // Only a caller has use for it. Whether to retry is decided on the error itself.
        failure = new Filtered(thrown, error);
      }
    }
    const verdict = typeof error === 'object' && error !== null ? this.#verdicts.get(error) : undefined;
    throw verdict ? new Unprocessable(verdict, failure) : failure;
  }
}
