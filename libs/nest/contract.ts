import type { Observable } from 'rxjs';
import { convert, object, optional, parse, refuse } from '../core/schema.js';
import type { InputOf, OutputOf, StandardSchema } from '../core/standard-schema.js';
import {
  checkBinding,
  CONTRACT,
  exchange,
  exchangeNameOf,
  ExchangeTypes,
  planBinding,
  shortText,
  wordsOf,
  type AmqpContext,
  type Contract,
  type ExchangeOptions,
} from '../runtime/index.js';

/** One kind of message, from `defineMessage`: where it goes, what it holds, and what answers it. */
export interface MessageContract<
  Key extends string = string,
  Schema extends StandardSchema = StandardSchema,
  Reply extends StandardSchema | undefined = StandardSchema | undefined,
> {
  /** Where it is published. */
  readonly exchange: string | ExchangeOptions;
  /** The key, with its params unfilled. */
  readonly routingKey: Key;
  /** The payload's schema. */
  readonly schema: Schema;
  /** The reply's schema, if it is a request. */
  readonly reply: Reply;
}

/** A contract with a `reply`. */
export type RpcContract = MessageContract<string, StandardSchema, StandardSchema>;

/** What a contract's handler gets: its schema's output. */
export type PayloadOf<C extends MessageContract> = OutputOf<C['schema']>;
/** What is published or requested, and what travels: the schema's input. */
export type PayloadInputOf<C extends MessageContract> = InputOf<C['schema']>;
/** What a caller gets: the reply schema's output. */
export type ReplyOf<C extends RpcContract> = OutputOf<C['reply']>;
/** What an `@AmqpRpc` handler returns, and what travels: the reply schema's input. */
export type ReplyInputOf<C extends RpcContract> = InputOf<C['reply']>;
export type Answer<Reply> = Reply | Observable<Reply> | PromiseLike<Reply | Observable<Reply>>;

/** An `AmqpContext` that knows the names of the contract's params. */
export type ContextOf<C extends MessageContract> = Omit<AmqpContext, 'params'> & { readonly params: ParamsOf<C> };

type NamesIn<Key extends string> = Key extends `${infer Word}.${infer Rest}`
  ? NamesIn<Word> | NamesIn<Rest>
  : Key extends `{${infer Name}}`
    ? Name
    : never;

type ParamNamesOf<C extends MessageContract> = string extends C['routingKey'] ? string : NamesIn<C['routingKey']>;

type ParamsOf<C extends MessageContract> = { readonly [Name in ParamNamesOf<C>]: string };

/** `Options`, with a value for each of the key's params. If the compiler doesn't know the key, any params are allowed. */
export type WithParams<C extends MessageContract, Options> = Options &
  (string extends C['routingKey']
    ? { params?: ParamsOf<C> }
    : [ParamNamesOf<C>] extends [never]
      ? { params?: Record<string, never> }
      : { params: ParamsOf<C> });

/** A call's last argument, which can be left out only if the key has no params. */
export type OptionsArgument<C extends MessageContract, Options> =
  object extends WithParams<C, unknown> ? [options?: WithParams<C, Options>] : [options: WithParams<C, Options>];

const standardSchema = convert('a Standard Schema, as zod and valibot make', (value) => {
  const standard = (value as Partial<StandardSchema> | null | undefined)?.['~standard'];
  return standard?.version === 1 && typeof standard.validate === 'function' ? (value as StandardSchema) : undefined;
});

const definition = object<Contract>(
  { exchange, routingKey: shortText, schema: standardSchema, reply: optional(standardSchema) },
  { payload: 'write schema', response: 'write reply', queue: 'each handler names its own queue' },
);

/**
 * Describes a message once, for its publishers and its handlers. The compiler checks both against it, and each end
 * validates at run time. Throws `CONFIG_INVALID` for a definition that can't work.
 *
 * @example
 * const Gps = defineMessage({ exchange: 'fleet', routingKey: 'truck.{id}.gps', schema: z.object({ lat: z.number() }) });
 */
export function defineMessage<
  const Key extends string,
  Schema extends StandardSchema,
  Reply extends StandardSchema | undefined = undefined,
>(message: {
  /** As a handler's `exchange`. */
  exchange: string | ExchangeOptions;
  /** A word such as `{id}` is a param: publishers fill it in, and handlers bind it as `*`. */
  routingKey: Key;
  /** Any Standard Schema. Its input is what travels, and its output is what the handler gets. */
  schema: Schema;
  /** The schema of the reply, for `@AmqpRpc` and `AmqpRpcClient`. */
  reply?: Reply;
}): MessageContract<Key, Schema, NoInfer<Reply>>;
export function defineMessage(message: Contract): Contract {
  const subject = 'Invalid defineMessage()';
  const contract = parse(definition, message, subject);
  refuse(subject, problemsOfKey(contract));
  return Object.freeze(Object.assign(contract, { [CONTRACT]: true }));
}

function problemsOfKey(contract: Contract): string[] {
  const { exchange, routingKey } = contract;
  const name = exchangeNameOf(contract);
  const types = new ExchangeTypes([]);
  if (typeof exchange === 'object' && exchange.type) types.learn(name, exchange.type);
  const problems: string[] = [];
  checkBinding(planBinding({ exchange: name, routingKey }, 'queue', '', 'routingKey'), types, problems);
  if (types.of(name) === 'topic' && wordsOf(routingKey).some((word) => word === '*' || word === '#')) {
    problems.push(`routingKey: no one could publish to '${routingKey}'; name each word that varies, as in a.{id}.b`);
  }
  return problems;
}
