import { useEffect, useState } from 'preact/hooks';
import type { Overview, QueueView, Reading, TopologyView } from '../../protocol.js';
import { Card, Empty, Heading, Skeleton } from '../components/basics.js';
import { stateOf } from '../components/queue-parts.js';
import { call, messageOf } from '../lib/api.js';
import { formatNumber } from '../lib/format.js';
import { BOX_HEIGHT, LABEL_WIDTH, layOutTopology, pathBetween, type Box } from '../lib/layout.js';
import { keyOf } from '../lib/overview.js';
import { linkToQueue } from '../lib/route.js';

/** SVG can't shorten a text by itself, so it is cut by these widths of a character. */
const CHARACTER_WIDTH = { title: 6.8, key: 6.7 };
/** A picture shrinks this far to fit, and then scrolls. */
const MIN_SCALE = 0.75;

export function TopologyScreen({ overview }: { overview: Overview }) {
  const [{ value: topologies, error }, setReading] = useState<Reading<TopologyView[]>>({});
  useEffect(() => {
    call<TopologyView[]>('topology').then(
      (value) => setReading({ value }),
      (thrown) => setReading({ error: messageOf(thrown) }),
    );
  }, [overview.queues.map(keyOf).join(), overview.replica.id]);
  return (
    <>
      <Heading
        title="Topology"
        subtitle="What the app declares, with the broker's counts. Retry queues are left out."
      />
      {error && (
        <div class="card">
          <Empty icon="warning" tone="bad" title={error} />
        </div>
      )}
      {!topologies && !error && <Skeleton label="Loading the topology" />}
      {topologies?.map((topology) => {
        const queues = overview.queues.filter(({ connection }) => connection === topology.connection);
        return (
          <Card key={topology.connection} title={`Connection '${topology.connection}'`} tools={<Legend />}>
            {queues.length + topology.exchanges.length > 0 ? (
              <Picture topology={topology} queues={queues} />
            ) : (
              <Empty icon="topology" title="It declares nothing" />
            )}
          </Card>
        );
      })}
    </>
  );
}

function Legend() {
  return (
    <div class="legend" aria-hidden="true">
      <span class="exchange">Exchange</span>
      <span class="queue">Queue</span>
      <span class="handler">Handler</span>
      <span class="dead">Parked</span>
    </div>
  );
}

function Picture({ topology, queues }: { topology: TopologyView; queues: readonly QueueView[] }) {
  const { rows, boxes, edges, width, height } = layOutTopology(topology, queues);
  return (
    <div class="picture" tabIndex={0} role="group" aria-label={`Picture of '${topology.connection}'`}>
      <svg viewBox={`0 0 ${width} ${height}`} style={{ minWidth: `${width * MIN_SCALE}px`, maxWidth: `${width}px` }}>
        {edges.map(({ route: { from, to, keys }, path, x, y }) => (
          <g class="edge">
            <title>{`${from} → ${to}: ${keys.join(', ') || 'everything'}`}</title>
            <path d={path} />
            <text x={x} y={y}>
              {shortened(keys.join(', '), (LABEL_WIDTH - 12) / CHARACTER_WIDTH.key)}
            </text>
          </g>
        ))}
        {topology.exchanges.map(({ name, type }) => (
          <Node kind="exchange" box={boxes.get(name) as Box} title={name} note={type ?? 'exchange'} />
        ))}
        {rows.map(({ queue, box, handlers, dead }) => {
          const { ready, parked } = queue.depth.value ?? {};
          const { text, tone } = stateOf(queue);
          const count = (value: number | undefined) => (value === undefined ? '–' : formatNumber(value));
          return (
            <g key={keyOf(queue)}>
              {handlers.map((handler) => (
                <>
                  <g class="edge">
                    <path d={pathBetween(box, handler.box)} />
                    {dead && <path class="dashed" d={pathBetween(handler.box, dead)} />}
                  </g>
                  <Node kind={`handler ${tone}`} box={handler.box} title={handler.name} note={text} />
                </>
              ))}
              <a href={linkToQueue('queue', queue)}>
                <Node
                  kind="queue"
                  box={box}
                  title={queue.label}
                  note={[queue.kind, `${count(ready)} ${queue.kind === 'stream' ? 'kept' : 'ready'}`]
                    .filter(Boolean)
                    .join(' · ')}
                />
              </a>
              {dead && (
                <a href={linkToQueue('parked', queue)} aria-label={`${count(parked)} parked in ${queue.label}`}>
                  <Node kind={parked ? 'dead' : 'dead vacant'} box={dead} title={count(parked)} note="parked" />
                </a>
              )}
            </g>
          );
        })}
      </svg>
    </div>
  );
}

function Node({ kind, box: { x, y, width }, title, note }: { kind: string; box: Box; title: string; note: string }) {
  return (
    <g class={`node ${kind}`} transform={`translate(${x} ${y - BOX_HEIGHT / 2})`}>
      <title>{title}</title>
      <rect width={width} height={BOX_HEIGHT} rx={8} />
      <text x={12} y={19}>
        {shortened(title, (width - 22) / CHARACTER_WIDTH.title)}
      </text>
      <text x={12} y={34} class="note">
        {note}
      </text>
    </g>
  );
}

function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
