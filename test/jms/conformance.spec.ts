import { amqp10, JMS_MAP_MESSAGE } from '../../libs/amqp10/index.js';
import type { TopologyAdmin } from '../../libs/core/driver.js';
import { throughProxy } from '../conformance/proxied.js';
import { conformanceSuite } from '../conformance/suite.js';
import { admin, broker, isArtemis } from './broker.js';

/** What the rules set up, in the broker's own terms. An exchange is a topic, which needs no creating. */
const topology: Partial<TopologyAdmin> = {
  declareExchange: async () => undefined,
  async declareQueue({ name, arguments: args }) {
    await admin.createQueue(name, { deadLetters: args['x-dead-letter-routing-key'], maxLength: args['x-max-length'] });
    return name;
  },
  bind: ({ source, destination }) => admin.forward(source, destination),
  findQueue: admin.findQueue,
  deleteQueue: admin.deleteQueue,
};

/** queues.spec.ts shows what happens instead. */
const ARTEMIS = {
  'a full queue withholds credit': ['reports what a full queue refuses as rejected, and goes on'],
  'it counts a lost connection as a delivery only at times': ['counts earlier deliveries on a quorum queue'],
};
const CLASSIC = {
  'it creates whatever a client names': [
    'fails to open on a missing exchange with NOT_FOUND, and harms nothing',
    'fails to open on a missing queue with NOT_FOUND, and harms nothing',
    'reports a message that reaches no queue as unroutable only if it is mandatory',
  ],
  'a queue has no limit in messages': ['reports what a full queue refuses as rejected, and goes on'],
  'it deletes no queue that has a consumer': ['ends alone, with NOT_FOUND, when its queue is deleted'],
};

describe(`the AMQP 1.0 driver on ${broker.title}`, () => {
  conformanceSuite({
    ...throughProxy(amqp10(), () => Buffer.alloc(0)),
    openAdmin: async () => ({ topology: topology as TopologyAdmin, close: async () => undefined }),
    lacks: ['topology', 'openBrowser', 'refreshCredentials', 'exclusive'],
    anyExchange: 'test.topic',
    fatalMessages: {
      'a priority over 255': { properties: { priority: 256 } },
      'a fractional expiration': { properties: { expiration: '1.5' } },
      'a header that is a table': { properties: { headers: { nested: { a: 1 } } } },
      'a map message that is no object': { properties: { contentType: JMS_MAP_MESSAGE } },
      ...(!isArtemis && {
        'a header that is a date': { properties: { headers: { at: new Date() } } },
        'an array that holds bytes': { properties: { headers: { 'x-opt-keys': [Buffer.of(1)] } } },
        'a header with the name of a JMS field': { properties: { headers: { JMSPriority: 'high' } } },
      }),
    },
    exemptions: {
      'it has no vhosts': ['fails with ACCESS_REFUSED on an unknown vhost'],
      'it has no alarms, and withholds credit instead': ['reports an alarm, during which its senders are not writable'],
      'a topic has no bindings, and takes every message': [
        'gives each message of a mixed burst its own outcome',
        'fails alone, with NOT_FOUND, when its exchange is deleted',
      ],
      'it does not mark what was released': ['gets a released message again, marked as redelivered'],
      ...(isArtemis ? ARTEMIS : CLASSIC),
    },
  });
});
