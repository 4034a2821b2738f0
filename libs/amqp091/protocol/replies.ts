/** Turns the reply codes with which a broker closes a channel or a connection into errors. */
import { AmqpError, type AmqpErrorCode } from '../../core/errors.js';

export interface BrokerReply {
  readonly replyCode: number;
  readonly replyText: string;
}

export const GOODBYE: BrokerReply = { replyCode: 200, replyText: 'OK' };
export const FRAME_ERROR = 501;
/** LavinMQ's words for a declaration that differs. It names no argument. */
export const LAVINMQ_MISMATCH = 'declared with other arguments';

const CHANNEL_CODES: Readonly<Record<number, AmqpErrorCode>> = {
  311: 'INVALID_MESSAGE',
  403: 'ACCESS_REFUSED',
  404: 'NOT_FOUND',
  405: 'RESOURCE_LOCKED',
  406: 'PRECONDITION_FAILED',
  540: 'UNSUPPORTED',
};

const CONNECTION_CODES: Readonly<Record<number, AmqpErrorCode>> = {
  403: 'ACCESS_REFUSED',
  501: 'PROTOCOL_ERROR',
  502: 'PROTOCOL_ERROR',
  503: 'PROTOCOL_ERROR',
  504: 'PROTOCOL_ERROR',
  505: 'PROTOCOL_ERROR',
  530: 'ACCESS_REFUSED',
  540: 'UNSUPPORTED',
};

export function replyError(code: AmqpErrorCode, lead: string, { replyCode, replyText }: BrokerReply): AmqpError {
  return new AmqpError(code, `${lead}: ${replyCode} ${replyText}`, { replyCode, replyText });
}

export function channelError(reply: BrokerReply): AmqpError {
  return replyError(channelCode(reply), 'The broker closed the channel', reply);
}

function channelCode({ replyCode, replyText }: BrokerReply): AmqpErrorCode {
  if (replyCode === 406) {
    if (replyText.includes('inequivalent arg') || replyText.includes(LAVINMQ_MISMATCH)) return 'TOPOLOGY_MISMATCH';
    // Where RabbitMQ blocks the connection, LavinMQ refuses. That passes, and is no fault of the message.
    if (replyText.includes('Server low on disk space')) return 'NACKED';
  }
  return CHANNEL_CODES[replyCode] ?? 'PROTOCOL_ERROR';
}

export function connectionError(label: string, reply: BrokerReply): AmqpError {
  // RabbitMQ reports the use of a feature that it has switched off as an internal error, which would seem passing.
  const switchedOff = reply.replyCode === 541 && reply.replyText.includes('is deprecated');
  const code = switchedOff ? 'UNSUPPORTED' : (CONNECTION_CODES[reply.replyCode] ?? 'CONNECTION_LOST');
  return replyError(code, `The broker at ${label} closed the connection`, reply);
}

export function handshakeError(label: string, vhost: string, reply: BrokerReply): AmqpError {
  const code = handshakeCode(reply);
  const refused = { AUTH_FAILED: 'the credentials', ACCESS_REFUSED: `access to vhost '${vhost}'` };
  const what = code === 'AUTH_FAILED' || code === 'ACCESS_REFUSED' ? refused[code] : 'the connection';
  return replyError(code, `The broker at ${label} refused ${what}`, reply);
}

/** RabbitMQ answers 530 for a wrong vhost, for bad tuning and for a full house, so only its words tell them apart. */
function handshakeCode({ replyCode, replyText }: BrokerReply): AmqpErrorCode {
  if (/connection limit.* reached|' is down$/.test(replyText)) return 'CONNECT_FAILED';
  if (replyCode === 403) return 'AUTH_FAILED';
  if (replyCode === 530 && /negotiated (frame|channel)_max/.test(replyText)) return 'CONFIG_INVALID';
  if (replyCode === 530 || replyCode === 402) return 'ACCESS_REFUSED';
  return CONNECTION_CODES[replyCode] === undefined ? 'CONNECT_FAILED' : 'PROTOCOL_ERROR';
}
