import rhea from 'rhea';
import { EncodedMessage, MessageWriter, STANDARD } from '../../libs/amqp10/codec/message.js';
import { DEFAULT_LIMITS } from '../../libs/core/message.js';
import { bytesOf, decode, encode, SAMPLES } from '../amqp10/values.js';

const { Reader, Writer } = rhea.types as any;

describe('rhea and our codec', () => {
  // rhea reads an array of lists, but writes what it read back as empty lists.
  const listArray = SAMPLES.find(([, value]) => (value as any)?.of === 'list')!;

  it('agree on an array of lists that we write', () => {
    expect(rhea.types.unwrap(new Reader(encode(listArray[1])).read())).toEqual([['a'], ['b', 1]]);
  });

  it.each(SAMPLES.filter((sample) => sample !== listArray))('agree on a %s (%#)', (type, value) => {
    const theirs = new Reader(encode(value)).read();
    const writer = new Writer();
    writer.write(theirs);

    const name = theirs.descriptor ? 'described' : theirs.type.name.toLowerCase();
    expect(name).toMatch({ boolean: /true|false/, binary: /bin/, string: /str/, symbol: /sym/ }[type] ?? type);
    expect(decode(writer.toBuffer())).toEqual(value);
  });

  const ours = {
    deliveryMode: 2,
    priority: 3,
    expiration: '1000',
    messageId: 'id',
    userId: 'user',
    replyTo: 'replies',
    correlationId: 'correlation',
    contentType: 'text/plain',
    contentEncoding: 'identity',
    timestamp: new Date(1_700_000_000_123),
    appId: 'group',
    headers: { 'x-opt-tags': ['a'], whole: -70_000, ratio: 0.5, yes: true, nothing: null },
  };
  const theirs = {
    durable: true,
    priority: 3,
    ttl: 1000,
    message_id: 'id',
    reply_to: 'replies',
    correlation_id: 'correlation',
    content_type: 'text/plain',
    content_encoding: 'identity',
    creation_time: ours.timestamp,
    group_id: 'group',
    message_annotations: { 'x-opt-tags': ['a'] },
    application_properties: { whole: -70_000, ratio: 0.5, yes: true, nothing: null },
  };

  it('agree on a message that we write', () => {
    const bytes = bytesOf((writer) => new MessageWriter(STANDARD, DEFAULT_LIMITS).write(writer, 'test', ours));

    expect(rhea.message.decode(bytes)).toMatchObject({
      ...theirs,
      body: { typecode: 0x75, content: Buffer.from('test') },
    });
  });

  it('agree on a message that rhea writes, with every section', () => {
    const body = rhea.message.data_sections([Buffer.from('te'), Buffer.from('st')]);
    const aside = { 'x-opt-aside': 1 };
    const bytes = rhea.message.encode({ ...theirs, user_id: 'user', body, delivery_annotations: aside, footer: aside });

    const message = new EncodedMessage(bytes, { queue: 'q', conventions: STANDARD, limits: DEFAULT_LIMITS });

    expect([message.properties, message.body.toString(), message.defect]).toEqual([ours, 'test', undefined]);
  });
});
