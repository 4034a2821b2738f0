import type { Delivery } from '../../core/driver.js';
import { readPayloads, type IncomingMessage } from '../message/handler-call.js';
import { transform } from '../message/transformers.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension } from '../pipeline/extension.js';

/** Gives each call its payload. Every attempt decodes afresh, since a handler may have changed the payload. */
export function decoding({ bodies, transformers }: Environment): Extension {
  function decode(_: unknown, { delivery, context }: IncomingMessage): unknown {
    checkReadable(delivery);
    try {
      const payload = bodies.decode(delivery.body, delivery.properties);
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

  return {
    consume(handler, next) {
      const { decode: own } = handler;
      if (own === undefined) return (call) => readPayloads(call, decode, next);
      return (call) => {
        checkReadable(call.messages[0].delivery);
        return readPayloads(call, () => own(call), next);
      };
    },
  };
}
