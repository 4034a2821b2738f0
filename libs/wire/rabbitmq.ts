/** What RabbitMQ does alike over each of its protocols. */

/** Names under `amq.` can't be declared, so their types can't be learnt by trying. */
export const BUILT_IN_EXCHANGE_TYPES: ReadonlyMap<string, string> = new Map([
  ['', 'direct'],
  ['amq.direct', 'direct'],
  ['amq.fanout', 'fanout'],
  ['amq.topic', 'topic'],
  ['amq.headers', 'headers'],
  ['amq.match', 'headers'],
  ['amq.rabbitmq.event', 'topic'],
  ['amq.rabbitmq.log', 'topic'],
  ['amq.rabbitmq.trace', 'topic'],
]);

/**
 * Nothing tells an exchange's type, but the refusal to declare it as a topic exchange does. RabbitMQ compares the type
 * before anything else, so a mismatch in another argument means that it was right.
 */
export function exchangeTypeIn(refusal = ''): string | undefined {
  const [, argument] = /inequivalent arg '([^']+)'/.exec(refusal) ?? [];
  if (argument !== undefined && argument !== 'type') return 'topic';
  return /but current is '+([^']+)'+$/.exec(refusal)?.[1];
}
