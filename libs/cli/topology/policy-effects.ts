/** What each policy key does to the guarantees of an exchange, a stream, or a work, retry or dead queue. */
import type { FieldValue } from '../../core/field-value.js';
import { ageMsOf } from '../../core/stream.js';
import { DEFAULT_CONSUMER_TIMEOUT_MS, DEFAULT_DELIVERY_LIMIT, type QueuePlan } from '../../runtime/index.js';
import { limitOf, type Settings } from './policies.js';

/** It counts only if a policy has set `key`. */
export interface Effect {
  readonly key: string;
  /** Completes "With that, …". */
  readonly text: string;
  /** False if it is worth knowing, but every guarantee still holds. */
  readonly weakens: boolean;
}

type Effects = readonly (Effect | false)[];

const LENGTH_KEYS = ['max-length', 'max-length-bytes'];

const weakens = (key: string, text: string): Effect => ({ key, text, weakens: true });
const changes = (key: string, text: string): Effect => ({ key, text, weakens: false });

export function effectsOnExchange(): Effects {
  return [weakens('alternate-exchange', 'a publish that matches no binding may be confirmed instead of failing')];
}

export function effectsOnStream(settings: Settings): Effects {
  const measure = (value: FieldValue | undefined) => (typeof value === 'string' ? ageMsOf(value) : limitOf(value));
  return ['max-length-bytes', 'max-age'].map((key) => {
    const argument = settings.argument(key);
    if (argument === undefined) return changes(key, 'old messages are deleted, whether or not they have been read');
    const isShorter = measure(settings.value(key)) < measure(argument);
    return isShorter && weakens(key, 'messages are deleted sooner than the app says, even if they are unread');
  });
}

export function effectsOnRetryQueue(settings: Settings): Effects {
  const early = 'the oldest retries run before their delay is over';
  return [
    weakens('message-ttl', 'retries run before their delay is over'),
    weakens('expires', 'the queue is deleted with the retries that wait in it'),
    dropsAtLeastOnce(settings) &&
      weakens('overflow', 'a retry is lost if the work queue is missing, full or unavailable when it is due'),
    ...LENGTH_KEYS.map((key) => (dropsHead(settings) ? weakens(key, early) : refusesCopies(key))),
  ];
}

export function effectsOnDeadQueue(settings: Settings): Effects {
  const fate = fateOf(settings);
  return [
    weakens('message-ttl', `parked messages are ${fate} after that time`),
    weakens('expires', 'the queue is deleted with the parked messages'),
    ...whenFull(settings, `the oldest parked messages are ${fate} when the queue is full`, refusesCopies),
    lowersDeliveryLimit(settings) &&
      weakens('delivery-limit', `a parked message is ${fate} once it has been listed that often`),
    lowersConsumerTimeout(settings) && changes('consumer-timeout', 'a list, replay or purge that takes longer fails'),
  ];
}

/** `plan` is missing for a queue that the app declares and doesn't consume. */
export function effectsOnWorkQueue(
  settings: Settings,
  plan: QueuePlan | undefined,
  exchangeExists: (name: string) => boolean,
): Effects {
  const fate = fateOf(settings);
  const ends = plan?.handlers.map(({ failure }) => failure.end) ?? [];
  const exchange = settings.value('dead-letter-exchange');
  const hasClassicRetries = plan?.slice.queues.some(
    ({ role, spec }) =>
      role === 'side' && 'x-message-ttl' in spec.arguments && spec.arguments['x-queue-type'] === 'classic',
  );
  const refuses = (key: string) =>
    hasClassicRetries
      ? weakens(key, 'a retry from a classic retry queue is lost if this queue is full when it is due')
      : changes(key, 'publishes fail with NACKED when the queue is full');
  return [
    weakens('message-ttl', `messages that wait longer are ${fate} unhandled`),
    weakens('expires', 'the queue is deleted with its messages when it has had no consumer for that long'),
    ...whenFull(settings, `the oldest messages are ${fate} unhandled when the queue is full`, refuses),
    dropsAtLeastOnce(settings) && weakens('overflow', 'a dead-lettered message is lost if no queue takes it'),
    lowersDeliveryLimit(settings) &&
      weakens('delivery-limit', `a message that keeps coming back may be ${fate} before the app has saved it`),
    lowersConsumerTimeout(settings) &&
      weakens('consumer-timeout', 'the broker may take back messages that still run or wait for a retry in the app'),
    typeof exchange === 'string' && !exchangeExists(exchange)
      ? weakens('dead-letter-exchange', `dead-lettered messages reach no queue, since that exchange doesn't exist`)
      : ends.includes('park') &&
        changes('dead-letter-exchange', `failed messages are still parked; deadLetter: 'broker' sends them there`),
    settings.argument('dead-letter-exchange') !== undefined &&
      weakens(
        'dead-letter-routing-key',
        'dead-lettered messages lose their key, and reach no queue unless one is bound to this',
      ),
    settings.value('dead-letter-strategy') === 'at-least-once' &&
      settings.value('overflow') !== 'reject-publish' &&
      changes('dead-letter-strategy', 'nothing changes until overflow is reject-publish too'),
  ];
}

function refusesCopies(key: string): Effect {
  return changes(key, 'a failed message stays unacked in the work queue while this queue is full');
}

/** A policy may set the length limit, or change what happens at the queue's own. */
function whenFull(settings: Settings, dropped: string, refuses: (key: string) => Effect): Effects {
  if (!dropsHead(settings)) return LENGTH_KEYS.map(refuses);
  const isLimited = LENGTH_KEYS.some((key) => settings.value(key) !== undefined);
  const wouldRefuse = settings.argument('overflow') === 'reject-publish';
  return [...LENGTH_KEYS.map((key) => weakens(key, dropped)), isLimited && wouldRefuse && weakens('overflow', dropped)];
}

/** That is the default, and also what a quorum queue makes of `reject-publish-dlx`. */
function dropsHead(settings: Settings): boolean {
  const overflow = settings.value('overflow');
  return overflow !== 'reject-publish' && (overflow !== 'reject-publish-dlx' || settings.target.type === 'quorum');
}

function dropsAtLeastOnce(settings: Settings): boolean {
  return settings.value('dead-letter-strategy') === 'at-least-once' && dropsHead(settings);
}

function lowersDeliveryLimit(settings: Settings): boolean {
  return lowers(settings, 'delivery-limit', DEFAULT_DELIVERY_LIMIT);
}

function lowersConsumerTimeout(settings: Settings): boolean {
  return lowers(settings, 'consumer-timeout', DEFAULT_CONSUMER_TIMEOUT_MS);
}

/** The app goes by the queue's argument, or else by RabbitMQ's default. */
function lowers(settings: Settings, key: string, assumed: number): boolean {
  return limitOf(settings.value(key)) < limitOf(settings.argument(key) ?? assumed);
}

function fateOf(settings: Settings): string {
  return settings.value('dead-letter-exchange') === undefined ? 'deleted' : 'dead-lettered';
}
