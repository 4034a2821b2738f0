/** Where a message keeps what 1.0 has no field for. */
export interface Conventions {
  /** Headers whose names start with this are message annotations, and the others application properties. */
  readonly annotationPrefix: string;
  readonly typeAnnotation: string;
  readonly exchangeAnnotation: string;
  /** Whether the broker takes tables and arrays as application properties, which section 3.2.5 rules out. */
  readonly nestedProperties: boolean;
  /** Whether the broker routes by the `CC` header, and names queues as `/queues/<name>`. */
  readonly rabbitMq: boolean;
  /** Whether the broker and its other clients think in JMS messages. */
  readonly jms?: boolean;
  /** Whether a header must be what a JMS property can be. */
  readonly jmsHeadersOnly?: boolean;
  /** If set, every message says that this app sent it. */
  readonly origin?: string;
}

/** What RabbitMQ does when it converts between its protocols, and so the format of a stream's records too. */
export const RABBITMQ: Conventions = {
  annotationPrefix: 'x-',
  typeAnnotation: 'x-basic-type',
  exchangeAnnotation: 'x-exchange',
  nestedProperties: true,
  rabbitMq: true,
};

/** Section 3.2.10: a receiver may refuse an annotation that it doesn't know, unless the name starts with `x-opt-`. */
export const STANDARD: Conventions = {
  annotationPrefix: 'x-opt-',
  typeAnnotation: 'x-opt-amqp-kit-type',
  exchangeAnnotation: 'x-opt-amqp-kit-exchange',
  nestedProperties: false,
  rabbitMq: false,
};

export const JMS: Conventions = { ...STANDARD, jms: true };

export const ACTIVEMQ_CLASSIC: Conventions = { ...JMS, jmsHeadersOnly: true };

/** `appId` goes in `group-id`, but a JMS broker would send all of an app's messages to one consumer for that. */
export const APP_ID_ANNOTATION = 'x-opt-amqp-kit-app-id';
export const CC_ANNOTATION = 'x-cc';
export const UUID_PREFIX = 'urn:uuid:';

const QUEUES = '/queues/';

/** RabbitMQ wants every character escaped that RFC 3986 doesn't call unreserved. */
export function escapeSegment(name: string): string {
  if (/^[\w.~-]*$/.test(name)) return name;
  const wellFormed = Buffer.from(name).toString();
  return encodeURIComponent(wellFormed).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

export function queueAddress(queue: string): string {
  return QUEUES + escapeSegment(queue);
}

/** The queue that a RabbitMQ address names. Any other address comes back as it is. */
export function queueOf(address: string): string {
  try {
    return address.startsWith(QUEUES) ? decodeURIComponent(address.slice(QUEUES.length)) : address;
  } catch {
    return address;
  }
}
