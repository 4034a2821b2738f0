/** A Mermaid flowchart. Nodes have generated ids, so names appear only inside quoted labels. */
import { deadQueueName, type QueuePlan } from '../../../runtime/index.js';
import { formatCount, escapeUnprintable } from '../../text.js';
import { bindingsOf, describeRoute, type Topology } from '../model.js';

export function toMermaid(topologies: readonly Topology[]): string[] {
  const charts = topologies.map((topology, index) => {
    const lines = new Flowchart(`c${index}`).draw(topology);
    return topologies.length === 1
      ? lines
      : [`subgraph c${index}[${label(topology.connection)}]`, ...lines.map(indent), 'end'];
  });
  return ['flowchart LR', ...charts.flat().map(indent)];
}

class Flowchart {
  readonly #nodeIds = new Map<string, string>();
  readonly #lines: string[] = [];

  constructor(private readonly idPrefix: string) {}

  draw(topology: Topology): string[] {
    for (const { spec } of topology.exchanges)
      this.#lines.push(`${this.#nodeId('exchange', spec.name)}{{${label(spec.name, spec.type)}}}`);
    for (const { id, spec, role } of topology.queues) {
      if (role === 'work') this.#lines.push(`${this.#nodeId('queue', id)}[(${label(spec.name || 'temporary queue')})]`);
    }
    for (const binding of bindingsOf(topology)) {
      this.#drawEdge(
        this.#nodeId('exchange', binding.source),
        '-->',
        this.#nodeId(binding.destinationType, binding.destination),
        describeRoute(binding),
      );
    }
    for (const { spec } of topology.exchanges)
      this.#drawFallbackRoute(this.#nodeId('exchange', spec.name), spec.arguments['alternate-exchange'], 'unrouted');
    for (const { id, spec, role } of topology.queues) {
      if (role === 'work')
        this.#drawFallbackRoute(this.#nodeId('queue', id), spec.arguments['x-dead-letter-exchange'], 'dead letters');
    }
    for (const consumer of topology.consumers) if (consumer.enabled) this.#drawConsumer(consumer);
    return this.#lines;
  }

  /** Retry queues are left out: they only lead back to their work queue, and would triple the size of the diagram. */
  #drawConsumer({ queue, handlers }: QueuePlan): void {
    const deadQueue = deadQueueName(queue.spec.name);
    for (const { name, failure } of handlers) {
      const handler = this.#nodeId('handler', name);
      this.#lines.push(`${handler}([${label(name)}])`);
      this.#drawEdge(this.#nodeId('queue', queue.id), failure.end === 'answer' ? '<-->' : '-->', handler, '');
      if (failure.end !== 'park') continue;
      if (!this.#nodeIds.has(`queue ${deadQueue}`))
        this.#lines.push(`${this.#nodeId('queue', deadQueue)}[(${label(deadQueue)})]`);
      this.#drawEdge(
        handler,
        '-.->',
        this.#nodeId('queue', deadQueue),
        `after ${formatCount(failure.delaysMs.length + 1, 'attempt')}`,
      );
    }
  }

  /** Draws the edge to an alternate or dead-letter exchange, and the exchange too if the app doesn't declare it. */
  #drawFallbackRoute(from: string, exchange: unknown, text: string): void {
    if (typeof exchange !== 'string') return;
    if (!this.#nodeIds.has(`exchange ${exchange}`))
      this.#lines.push(`${this.#nodeId('exchange', exchange)}{{${label(exchange || 'default exchange')}}}`);
    this.#drawEdge(from, '-.->', this.#nodeId('exchange', exchange), text);
  }

  #drawEdge(from: string, arrow: string, to: string, text: string): void {
    this.#lines.push(`${from} ${arrow}${text && `|${label(text)}|`} ${to}`);
  }

  #nodeId(kind: string, name: string): string {
    const key = `${kind} ${name}`;
    const id = this.#nodeIds.get(key) ?? `${this.idPrefix}n${this.#nodeIds.size}`;
    this.#nodeIds.set(key, id);
    return id;
  }
}

/**
 * Mermaid interprets Markdown, HTML, icons, formulas and even `direction TB` inside quotes. So every character is
 * escaped as an entity, except letters, digits, and a dot, dash or space between two of them.
 */
const NEEDS_ESCAPING =
  /(?<=direction) |(?<=www|^\d+)\.|(?<![\p{L}\p{N}])[ .-]|[ .-](?![\p{L}\p{N}])|[^\p{L}\p{N} .-]/giu;

function label(...lines: string[]): string {
  const escaped = lines.map((line) =>
    escapeUnprintable(line).replace(NEEDS_ESCAPING, (char) => `#${char.codePointAt(0)};`),
  );
  return `"${escaped.join('<br>')}"`;
}

function indent(line: string): string {
  return `  ${line}`;
}
