/**
 * A service on amqplib and its OpenTelemetry instrumentation, which patches `require` and so needs a process of its own.
 * It passes each message on to another queue, or answers it, and tells its parent of every span.
 */
const { AmqplibInstrumentation } = require('@opentelemetry/instrumentation-amqplib');
const { NodeTracerProvider } = require('@opentelemetry/sdk-trace-node');

const reporter = {
  onStart() {},
  onEnd: (span) => process.send({ ...span.spanContext(), kind: span.kind, parent: span.parentSpanContext?.spanId }),
};
new NodeTracerProvider({ spanProcessors: [reporter] }).register();
new AmqplibInstrumentation().enable();

async function serve(from, to) {
  const connection = await require('amqplib').connect(process.env.AMQP_URL);
  const channel = await connection.createChannel();
  await channel.consume(from, (message) => {
    const { replyTo, correlationId, contentType } = message.properties;
    channel.sendToQueue(replyTo ?? to, message.content, { correlationId, contentType });
    channel.ack(message);
  });
}

process.on('disconnect', () => process.exit());
serve(...process.argv.slice(2));
