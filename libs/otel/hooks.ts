import {
  context,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Attributes,
  type Context,
  type Link,
  type Span,
  type Tracer,
  type TracerProvider,
} from '@opentelemetry/api';
import type {
  ConnectionInfo,
  Failure,
  Hooks,
  Operation,
  Processing,
  Readings,
  Receipt,
  Sending,
} from '../core/instrumentation.js';
import { addDetails, DESTINATION, Labels, OTHER, SCOPE, type OperationLabels } from './attributes.js';
import { Metering } from './metering.js';
import type { OpenTelemetryOptions } from './options.js';
import { Propagation } from './propagation.js';

const MAX_PATTERN_LENGTH = 255;

/** The spans and metrics of one connection. */
export class OpenTelemetryHooks implements Hooks {
  readonly #labels: Labels;
  readonly #metering: Metering;
  readonly #propagation: Propagation;
  #tracing: { readonly provider: TracerProvider; readonly tracer: Tracer } | undefined;

  constructor(
    connection: ConnectionInfo,
    private readonly options: OpenTelemetryOptions,
  ) {
    this.#labels = new Labels(connection);
    this.#metering = new Metering(options.meterProvider, this.#labels);
    this.#propagation = new Propagation(options);
  }

  watch(read: () => Readings): () => void {
    return this.#metering.watch(this.options.queueDepth ? read : () => ({ ...read(), depths: undefined }));
  }

  send(message: Sending): Operation {
    const { sent, sendDuration } = this.#metering.instruments;
    const labels = this.#labels.ofSend(message);
    // A stream's replies may be emitted from anywhere, such as another request's handler.
    const caller = message.parent instanceof SpanOperation ? message.parent.context : context.active();
    // A context that the app put into the headers itself, as an outbox's relay does, stays the message's.
    const given = trace.getSpanContext(this.#propagation.read(message.headers));
    const parent = given && !trace.getSpanContext(caller) ? trace.setSpanContext(caller, given) : caller;
    const links = given && [{ context: given }];
    const attributes = addDetails(attributesOf(labels), message);
    const span = this.#tracer.startSpan(labels.spanName, { kind: SpanKind.PRODUCER, attributes, links }, parent);

    const operation = new SpanOperation(span, caller, labels.ofMetric, (seconds, attributes) => {
      sent.add(1, attributes);
      sendDuration.record(seconds, attributes);
    });
    if (!given) operation.headers = this.#propagation.write(trace.setSpan(caller, span));
    return operation;
  }

  process(call: Processing): Operation {
    const { consumed, processDuration } = this.#metering.instruments;
    const { messages, queue, batch } = call;
    const labels = this.#labels.ofProcess(call);
    const origins = messages.map(({ headers }) => this.#propagation.read(headers));
    const links: Link[] = [];
    origins.forEach((origin, index) => {
      const sender = trace.getSpanContext(origin);
      if (sender)
        links.push({ context: sender, attributes: batch ? addReceipt({}, messages[index], queue) : undefined });
    });
    const attributes = batch
      ? { ...labels.ofSpan, [DESTINATION]: queue, 'messaging.batch.message_count': messages.length }
      : addReceipt(attributesOf(labels), messages[0], queue);
    const origin = origins.length === 1 ? origins[0] : ROOT_CONTEXT;
    const parent = this.options.continueTraces === false ? trace.deleteSpan(origin) : origin;
    const span = this.#tracer.startSpan(labels.spanName, { kind: SpanKind.CONSUMER, attributes, links }, parent);

    consumed.add(messages.filter(({ repeated }) => !repeated).length, labels.ofMetric);
    return new SpanOperation(span, trace.setSpan(parent, span), labels.ofMetric, (seconds, attributes) =>
      processDuration.record(seconds, attributes),
    );
  }

  get #tracer(): Tracer {
    const provider = this.options.tracerProvider ?? trace.getTracerProvider();
    if (this.#tracing?.provider !== provider) this.#tracing = { provider, tracer: provider.getTracer(SCOPE) };
    return this.#tracing.tracer;
  }
}

class SpanOperation implements Operation {
  headers: Operation['headers'];
  readonly #startedAt = performance.now();

  constructor(
    private readonly span: Span,
    /** What the app's code runs in. */
    readonly context: Context,
    private readonly labels: Attributes,
    private readonly measure: (seconds: number, attributes: Attributes) => void,
  ) {}

  run(work: () => void): void {
    context.with(this.context, work);
  }

  setPattern(pattern: string): void {
    this.span.setAttribute('amqp_kit.pattern', pattern.slice(0, MAX_PATTERN_LENGTH));
  }

  end(failure: Failure | undefined): void {
    const { span, labels } = this;
    const seconds = (performance.now() - this.#startedAt) / 1_000;
    if (failure === undefined) {
      this.measure(seconds, labels);
    } else {
      const { type = OTHER, message, stack } = failure;
      this.measure(seconds, { ...labels, 'error.type': type });
      span.setAttribute('error.type', type);
      span.setStatus({ code: SpanStatusCode.ERROR, message });
      span.recordException({ name: type, message, stack });
    }
    span.end();
  }
}

/** A copy to add to. V8 adds properties to the result of a spread slowly. */
function attributesOf({ ofSpan }: OperationLabels): Attributes {
  return Object.assign({}, ofSpan);
}

function addReceipt(attributes: Attributes, message: Receipt, queue: string): Attributes {
  addDetails(attributes, message, queue);
  attributes['amqp_kit.attempt'] = message.attempt;
  if (message.offset !== undefined) attributes['amqp_kit.stream.offset'] = Number(message.offset);
  return attributes;
}
