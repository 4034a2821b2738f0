/** What a contract adds to a handler: its binding, and the check of each payload. */
import { BadRequestException } from '@nestjs/common';
import { isRecord } from '../../core/schema.js';
import {
  andThen,
  check,
  DEFAULT_TIMEOUT_MS,
  inTime,
  isThenable,
  JobContext,
  Unprocessable,
  type AmqpContext,
  type Checked,
  type Contract,
  type Eventually,
  type Invoke,
} from '../../runtime/index.js';
import { isContract } from '../contract.js';

/** A handler's options, less what its contract says. */
export type ContractOptions<Options> = Omit<Options, 'exchange' | 'routingKey'>;

/** As a `ValidationPipe`'s, so that filters and callers see one kind of failure. */
class InvalidPayload extends BadRequestException {
  constructor(problems: readonly string[]) {
    super(problems);
    this.message = 'The payload breaks its contract';
  }
}

/** Tells `(options)` from `(contract, options)`, and gives the options that stand for either. */
export function readArguments(args: readonly unknown[], problems: string[]): { given: unknown; contract?: Contract } {
  const [contract, options = {}] = args;
  if (!isContract(contract)) {
    if (args.length < 2) return { given: contract };
    problems.push('the contract must come from defineMessage(); if it is undefined, look for a circular import');
    return { given: {} };
  }
  if (!isRecord(options)) return { given: options };
  for (const key of ['exchange', 'routingKey']) {
    if (options[key] !== undefined) problems.push(`${key} comes from the contract, so leave it out`);
  }
  return { given: { ...options, exchange: contract.exchange, routingKey: contract.routingKey }, contract };
}

/** The schema's output. It fails with a verdict on the message, or with whatever broke the schema. */
export function readPayload(contract: Contract, payload: unknown): Eventually<unknown> {
  return andThen(checkPayload(contract, payload), (checked) => {
    if (checked.problems) throw new InvalidPayload(checked.problems);
    return checked.value;
  });
}

/** For a handler with no enhancers. Each item of a batch is judged alone, and the valid ones are handled. */
export function checkingPayloads(contract: Contract, invoke: Invoke): Invoke {
  return (payload, context, emit) => {
    if (Array.isArray(context)) return invokeBatch(contract, invoke, payload as unknown[], context);
    return andThen(checkPayload(contract, payload), (checked) => {
      if (checked.problems) throw invalid(checked.problems);
      return invoke(checked.value, context, emit);
    });
  };
}

async function invokeBatch(contract: Contract, invoke: Invoke, payloads: unknown[], contexts: AmqpContext[]) {
  const valid: unknown[] = [];
  const validContexts: AmqpContext[] = [];
  for (const [index, context] of contexts.entries()) {
    try {
      const answer = checkPayload(contract, payloads[index]);
      const checked = isThenable(answer) ? await answer : answer;
      if (checked.problems) throw invalid(checked.problems);
      valid.push(checked.value);
      validContexts.push(context);
    } catch (error) {
      JobContext.fail(context, error);
    }
  }
  return valid.length > 0 ? invoke(valid, validContexts) : undefined;
}

function checkPayload({ schema }: Contract, payload: unknown): Eventually<Checked> {
  return inTime(check(schema, payload), DEFAULT_TIMEOUT_MS);
}

function invalid(problems: readonly string[]): Unprocessable {
  return new Unprocessable('invalid', new InvalidPayload(problems));
}
