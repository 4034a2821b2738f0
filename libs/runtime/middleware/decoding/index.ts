import type { Delivery } from '../../../core/driver.js';
import { readPayloads, type IncomingMessage, type Invoke } from '../../message/handler-call.js';
import { transform } from '../../message/transformers.js';
import { Unprocessable } from '../../message/unprocessable.js';
import type { Environment } from '../../pipeline/environment.js';
import type { Extension } from '../../pipeline/extension.js';
import type { HandlerPlan } from '../../plan/plan.js';
import { hasNoPayload } from '../../rpc/headers.js';
import { Admission } from './admission.js';
import { noteNestedRequests } from './request-depth.js';

/**
 * Gives each call its payload, once there is memory for it. Every attempt decodes afresh, since a handler may have changed
 * the payload.
 */
export function decoding(env: Environment): Extension {
  const { bodies, transformers } = env;

  function decode(_: unknown, { delivery, context }: IncomingMessage): unknown {
    checkReadable(delivery);
    if (hasNoPayload(delivery)) return undefined;
    try {
      const payload = bodies.decode(context.body, delivery.properties);
      const transformer = transformers.forDelivery(context.queue, context.exchange);
      return transformer ? transform(transformer, 'inbound', payload, context) : payload;
    } catch (error) {
      throw new Unprocessable('undecodable', error);
    }
  }

  function checkReadable(delivery: Delivery): void {
    const problem = delivery.defect ?? bodies.problemWithHeaders(delivery);
    if (problem !== undefined) throw new Unprocessable('undecodable', problem);
  }

  function decodeFor({ decode: own }: HandlerPlan, next: Invoke): Invoke {
    if (own === undefined) return (call) => readPayloads(call, decode, next);
    return (call) => {
      checkReadable(call.messages[0].delivery);
      return readPayloads(call, () => own(call), next);
    };
  }

  return {
    publish: noteNestedRequests,
    consume: (handler, next) => new Admission(handler, decodeFor(handler, next), env).invoke,
  };
}
