import { createParamDecorator, type ExecutionContext } from '@nestjs/common';
import { invalidConfig } from '../../core/errors.js';
import type { AmqpContext } from '../../runtime/index.js';

type Context = AmqpContext | AmqpContext[] | { getAmqpContext(): AmqpContext };

const decorator = createParamDecorator((_: unknown, host: ExecutionContext) => {
  const [context] = [host.getArgByIndex<Context>(1)].flat();
  const { transaction } = 'getAmqpContext' in context ? context.getAmqpContext() : context;
  if (transaction === undefined) throw invalidConfig('@AmqpTransaction() needs an event handler with inbox: true');
  return transaction;
});

/** Injects the transaction of a handler with `inbox`. */
export function AmqpTransaction(): ParameterDecorator {
  return decorator();
}
