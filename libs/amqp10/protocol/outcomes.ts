/** What the outcomes of section 3.4 mean to a publisher. Only `accepted` says that the broker has the message. */
import type { OutcomeSink } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import type { DeliveryState } from '../codec/composite-table.js';
import { conditionError } from './conditions.js';

/** The error with which a state ends the whole link, if it does. */
export function faultOf(state: DeliveryState | undefined, rabbitMq: boolean): AmqpError | undefined {
  if (state === undefined || state.kind === 'received') {
    return new AmqpError('PROTOCOL_ERROR', 'The broker settled a message without an outcome');
  }
  // The sender's exchange was deleted, which a link without an address hears of only in this way.
  const isGone = rabbitMq && state.kind === 'rejected' && state.error?.condition === 'amqp:not-found';
  return isGone ? conditionError('The broker rejected a message', state.error, 'NOT_FOUND') : undefined;
}

/** RabbitMQ answers a message that reached no queue with `released`. From others it means "not now". */
export function reportState(
  sink: OutcomeSink,
  state: DeliveryState | undefined,
  mandatory: boolean,
  rabbitMq: boolean,
): void {
  if (state?.kind === 'accepted') return sink.onOutcome('confirmed');
  if (state?.kind === 'released' && rabbitMq) return reportUnroutable(sink, mandatory);
  const error = conditionError(
    `The broker ${state?.kind} the message`,
    state?.kind === 'rejected' ? state.error : undefined,
    'NACKED',
  );
  const lasting = error.code === 'NOT_FOUND' || error.code === 'ACCESS_REFUSED' || error.code === 'INVALID_MESSAGE';
  sink.onOutcome('rejected', lasting || error.code === 'NACKED' ? error : wrapError('NACKED', error.message, error));
}

/** For a message that waited for a link which the broker then refused. */
export function reportRefusal(sink: OutcomeSink, cause: AmqpError, mandatory: boolean): void {
  if (cause.code === 'NOT_FOUND') reportUnroutable(sink, mandatory, cause);
  else sink.onOutcome('rejected', cause);
}

function reportUnroutable(sink: OutcomeSink, mandatory: boolean, cause?: AmqpError): void {
  if (mandatory) sink.onOutcome('unroutable', wrapError('UNROUTABLE', 'The message reached no queue', cause));
  else sink.onOutcome('confirmed');
}
