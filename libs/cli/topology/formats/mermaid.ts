/** A Mermaid flowchart. Nodes have made-up ids, so names appear only inside quoted labels. */
import { deadQueueName, type QueuePlan } from '../../../runtime/index.js';
import { counted, plain } from '../../text.js';
import { bindingsOf, describeRoute, type Topology } from '../model.js';

export function mermaidOf(topologies: readonly Topology[]): string[] {
  const charts = topologies.map((topology, index) => {
    const lines = new Chart(`c${index}`).draw(topology);
    return topologies.length === 1
      ? lines
      : [`subgraph c${index}[${label(topology.connection)}]`, ...lines.map(indent), 'end'];
  });
  return ['flowchart LR', ...charts.flat().map(indent)];
}

class Chart {
  readonly #ids = new Map<string, string>();
  readonly #lines: string[] = [];

  constructor(private readonly prefix: string) {}

  draw(topology: Topology): string[] {
    for (const { spec } of topology.exchanges)
      this.#lines.push(`${this.#id('exchange', spec.name)}{{${label(spec.name, spec.type)}}}`);
    for (const { id, spec, role } of topology.queues) {
      if (role === 'work') this.#lines.push(`${this.#id('queue', id)}[(${label(spec.name || 'temporary queue')})]`);
    }
    for (const binding of bindingsOf(topology)) {
      this.#edge(
        this.#id('exchange', binding.source),
        '-->',
        this.#id(binding.destinationType, binding.destination),
        describeRoute(binding),
      );
    }
    for (const { spec } of topology.exchanges)
      this.#sideRoute(this.#id('exchange', spec.name), spec.arguments['alternate-exchange'], 'unrouted');
    for (const { id, spec, role } of topology.queues) {
      if (role === 'work')
        this.#sideRoute(this.#id('queue', id), spec.arguments['x-dead-letter-exchange'], 'dead letters');
    }
    for (const consumer of topology.consumers) if (consumer.enabled) this.#consumer(consumer);
    return this.#lines;
  }

  /** Retry queues are left out: they lead back to where they start, and would triple the picture. */
  #consumer({ queue, handlers }: QueuePlan): void {
    const dead = deadQueueName(queue.spec.name);
    for (const { name, failure } of handlers) {
      const handler = this.#id('handler', name);
      this.#lines.push(`${handler}([${label(name)}])`);
      this.#edge(this.#id('queue', queue.id), failure.end === 'answer' ? '<-->' : '-->', handler, '');
      if (failure.end !== 'park') continue;
      if (!this.#ids.has(`queue ${dead}`)) this.#lines.push(`${this.#id('queue', dead)}[(${label(dead)})]`);
      this.#edge(handler, '-.->', this.#id('queue', dead), `after ${counted(failure.delaysMs.length + 1, 'attempt')}`);
    }
  }

  /** Its exchange may be one that the app doesn't declare. */
  #sideRoute(from: string, exchange: unknown, text: string): void {
    if (typeof exchange !== 'string') return;
    if (!this.#ids.has(`exchange ${exchange}`))
      this.#lines.push(`${this.#id('exchange', exchange)}{{${label(exchange || 'default exchange')}}}`);
    this.#edge(from, '-.->', this.#id('exchange', exchange), text);
  }

  #edge(from: string, arrow: string, to: string, text: string): void {
    this.#lines.push(`${from} ${arrow}${text && `|${label(text)}|`} ${to}`);
  }

  #id(kind: string, name: string): string {
    const key = `${kind} ${name}`;
    const id = this.#ids.get(key) ?? `${this.prefix}n${this.#ids.size}`;
    this.#ids.set(key, id);
    return id;
  }
}

/**
 * Mermaid reads Markdown, HTML, icons, formulas and even `direction TB` inside quotes. So all becomes an entity but letters,
 * digits, and a dot, dash or space between two of them.
 */
const SPECIAL = /(?<=direction) |(?<=www|^\d+)\.|(?<![\p{L}\p{N}])[ .-]|[ .-](?![\p{L}\p{N}])|[^\p{L}\p{N} .-]/giu;

function label(...lines: string[]): string {
  const escaped = lines.map((line) => plain(line).replace(SPECIAL, (char) => `#${char.codePointAt(0)};`));
  return `"${escaped.join('<br>')}"`;
}

function indent(line: string): string {
  return `  ${line}`;
}
