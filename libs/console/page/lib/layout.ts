/** Places a topology from left to right: exchanges, then a row for each queue with its handlers and its dead queue. */
import type { QueueView, Route, TopologyView } from '../../protocol.js';

export const BOX_HEIGHT = 44;
const PITCH = 56;
const MARGIN = 20;
/** The level stretch before a route's end, which carries its keys. */
export const LABEL_WIDTH = 180;
const WIDTH = { exchange: 150, queue: 200, handler: 216, dead: 104 };
const BEND = 64;
const GAP = 32;
const KEY_PITCH = 18;

export interface Box {
  readonly x: number;
  /** Of its middle. */
  readonly y: number;
  readonly width: number;
}

export interface Edge {
  readonly path: string;
  /** Where its label ends. */
  readonly x: number;
  readonly y: number;
}

export function layOutTopology({ exchanges, routes }: TopologyView, queues: readonly QueueView[]) {
  const columns = columnsOf(exchanges, routes);
  const xOf = (column: number) => MARGIN + column * (WIDTH.exchange + BEND + LABEL_WIDTH);
  const queueX = xOf(Math.max(-1, ...columns.values()) + 1);
  const handlerX = queueX + WIDTH.queue + GAP;
  const deadX = handlerX + WIDTH.handler + GAP;
  const into = (toType: Route['toType'], to: string) => routes.filter((one) => one.toType === toType && one.to === to);

  // Queues of one exchange stand together, so that few routes cross.
  const rankOf = ({ queue }: QueueView) =>
    Math.min(
      exchanges.length,
      ...into('queue', queue).map(({ from }) => exchanges.findIndex(({ name }) => name === from)),
    );
  let bottom = MARGIN;
  const rows = queues
    .map((queue) => ({ queue, rank: rankOf(queue) }))
    .sort((one, other) => one.rank - other.rank)
    .map(({ queue }) => {
      const top = bottom;
      bottom += Math.max(
        PITCH * Math.max(1, queue.handlers.length),
        KEY_PITCH * (into('queue', queue.queue).length + 1),
      );
      const y = (top + bottom) / 2;
      const handlerY = (index: number) => y + (index - (queue.handlers.length - 1) / 2) * PITCH;
      return {
        queue,
        box: { x: queueX, y, width: WIDTH.queue },
        handlers: queue.handlers.map(({ name }, index) => ({
          name,
          box: { x: handlerX, y: handlerY(index), width: WIDTH.handler },
        })),
        dead: queue.parks && queue.handlers.length > 0 ? { x: deadX, y, width: WIDTH.dead } : undefined,
      };
    });

  // Each exchange stands level with its destinations, and so the columns are placed from the right.
  const boxes = new Map<string, Box>();
  const boxOf = ({ toType, to }: Route) =>
    toType === 'queue' ? rows.find(({ queue }) => queue.queue === to)?.box : boxes.get(to);
  const levelOf = (name: string) => {
    const levels = routes.filter(({ from }) => from === name).flatMap((one) => boxOf(one)?.y ?? []);
    return levels.length > 0 ? (Math.min(...levels) + Math.max(...levels)) / 2 : bottom + PITCH / 2;
  };
  for (const column of [...new Set(columns.values())].sort((one, other) => other - one)) {
    const wanted = exchanges
      .filter(({ name }) => columns.get(name) === column)
      .map(({ name }) => ({ name, y: levelOf(name) }));
    let free = MARGIN + PITCH / 2;
    for (const { name, y } of wanted.sort((one, other) => one.y - other.y)) {
      boxes.set(name, { x: xOf(column), y: Math.max(y, free), width: WIDTH.exchange });
      free = Math.max(y, free) + PITCH;
    }
  }

  const edges = routes.flatMap((route) => {
    const [from, to] = [boxes.get(route.from), boxOf(route)];
    if (from === undefined || to === undefined) return [];
    if (to.x <= from.x) return [{ route, ...edgeBack(from, to) }];
    const levelOfSource = (one: Route) => boxes.get(one.from)?.y ?? 0;
    const siblings = into(route.toType, route.to).sort((one, other) => levelOfSource(one) - levelOfSource(other));
    const y = to.y + (siblings.indexOf(route) - (siblings.length - 1) / 2) * KEY_PITCH;
    return [{ route, path: `${pathBetween(from, { ...to, y })}m-6 -4l6 4l-6 4`, x: to.x - 12, y: y - 5 }];
  });
  const lowest = Math.max(bottom, ...[...boxes.values()].map(({ y }) => y + PITCH / 2));
  return { rows, boxes, edges, width: deadX + WIDTH.dead + MARGIN, height: lowest + MARGIN };
}

/** It bends at once and then runs level, so that it passes between the exchanges on its way. */
export function pathBetween(from: Box, to: Box): string {
  const start = from.x + from.width;
  const end = Math.min(start + BEND, to.x);
  const middle = (start + end) / 2;
  return `M${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${end} ${to.y}H${to.x}`;
}

/** A route that closes a circle runs below both its ends. */
function edgeBack(from: Box, to: Box): Edge {
  const [start, end] = [from.x + from.width - GAP, to.x + GAP];
  const below = Math.max(from.y, to.y) + BOX_HEIGHT / 2 + KEY_PITCH;
  const path = `M${start} ${from.y}V${below}H${end}V${to.y + BOX_HEIGHT / 2}m-4 6l4 -6l4 6`;
  return { path, x: start - 8, y: below - 5 };
}

/** An exchange stands to the right of those that feed it. Exchanges may feed each other, and a route that closes a circle doesn't count. */
function columnsOf(exchanges: TopologyView['exchanges'], routes: readonly Route[]): Map<string, number> {
  const columns = new Map<string, number>();
  const columnOf = (name: string): number => {
    if (!columns.has(name)) {
      columns.set(name, -1);
      const feeders = routes.filter(({ toType, to }) => toType === 'exchange' && to === name);
      columns.set(name, Math.max(-1, ...feeders.map(({ from }) => columnOf(from))) + 1);
    }
    return columns.get(name) ?? 0;
  };
  for (const { name } of exchanges) columnOf(name);
  return columns;
}
