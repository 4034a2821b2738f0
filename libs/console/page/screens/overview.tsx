import { useState } from 'preact/hooks';
import type { ConnectionView, Overview, QueueView } from '../../protocol.js';
import { Badge, Button, Card, Count, Empty, Figure, Heading, type Tone } from '../components/basics.js';
import { Chart } from '../components/chart.js';
import { capitalized, depthLine, depthOf, depthTimes, OUTCOMES, PauseButton } from '../components/queue-parts.js';
import { freshnessOf, rateLine, State, withoutStreams, TONE_OF, totalOf, WAITING } from '../components/queue-parts.js';
import { formatCount, formatNumber, formatRate, visible } from '../lib/format.js';
import { keyOf } from '../lib/overview.js';
import { linkTo, linkToQueue, route } from '../lib/route.js';
import { OutboxFigures } from './outbox.js';

const FIRST_ROWS = 40;
const STATUS_TONES: Record<ConnectionView['status'], Tone> = {
  ready: 'good',
  connecting: 'info',
  blocked: 'bad',
  recovering: 'bad',
  closed: 'plain',
};

export function OverviewScreen({ overview }: { overview: Overview }) {
  const { queues, connections, outbox, inApp, sampledAt } = overview;
  const counted = withoutStreams(queues);
  const uncounted = counted.filter(({ depth, kind }) => depth.error && kind !== 'temporary').length;
  const isPartial = uncounted > 0 && depthOf(counted, 'ready') !== undefined;
  return (
    <>
      <Heading title="Overview" />
      <div class="pair">
        <Card
          title="On the broker"
          icon="broker"
          note={
            isPartial
              ? `without ${formatCount(uncounted, 'queue')} that can't be counted`
              : `${freshnessOf(overview)}, for all replicas`
          }
        >
          <dl class="figures">
            {WAITING.map((name) => (
              <Figure label={capitalized(name)}>
                <Count value={depthOf(counted, name)} tone={TONE_OF[name]} />
                <Chart size="tile" label={`Chart of ${name}`} times={depthTimes()} lines={[depthLine(counted, name)]} />
              </Figure>
            ))}
          </dl>
        </Card>
        {inApp && (
          <Card title="On this replica" icon="replica" note="now, with the last five minutes">
            <dl class="figures">
              {OUTCOMES.map((name) => {
                const line = rateLine(queues, name, overview);
                const rate = line.values.at(-1) ?? 0;
                return (
                  <Figure label={capitalized(name)}>
                    <span class={`count ${rate === 0 ? 'zero' : (TONE_OF[name] ?? '')}`}>{formatRate(rate)}</span>
                    <small>/s</small>
                    <Chart size="tile" label={`Chart of ${name} per second`} times={sampledAt} lines={[line]} />
                  </Figure>
                );
              })}
            </dl>
          </Card>
        )}
      </div>
      <Queues overview={overview} />
      <div class="pair">
        <Card title="Connections" note={inApp ? 'of this replica' : 'of this command'}>
          {connections.map((connection) => (
            <Connection key={connection.name} connection={connection} />
          ))}
        </Card>
        {outbox && (
          <Card
            title="Outbox"
            note="in the database, for all replicas"
            tools={<a href={linkTo('outbox')}>Failed messages</a>}
          >
            <OutboxFigures outbox={outbox} />
          </Card>
        )}
      </div>
    </>
  );
}

function Queues({ overview }: { overview: Overview }) {
  const { queues, inApp } = overview;
  const search = route.value.params.search ?? '';
  const [showsAll, setShowsAll] = useState(false);
  const found = queues.filter(({ label, handlers }) =>
    [label, ...handlers.map(({ name }) => name)].some((text) =>
      text.toLowerCase().includes(search.trim().toLowerCase()),
    ),
  );
  const find = (text: string) => {
    history.replaceState(null, '', linkTo('overview', { search: text }));
    route.set({ screen: 'overview', params: { search: text } });
  };
  const searchBox = (
    <input
      type="search"
      aria-label="Find a queue or handler"
      placeholder="Find a queue or handler"
      value={search}
      onInput={(event) => find(event.currentTarget.value)}
    />
  );
  return (
    <Card title="Queues" tools={queues.length > 0 && searchBox}>
      {queues.length === 0 && (
        <Empty icon="tray" title="No queues yet">
          <p>A queue appears here once the app has a handler for it, or lists it in its topology.</p>
        </Empty>
      )}
      {queues.length > 0 && found.length === 0 && <Empty icon="search" title="No queue or handler has that name" />}
      {found.length > 0 && (
        <table class="rows queue-rows">
          <thead>
            <tr class="scopes">
              <td colSpan={2} />
              <th colSpan={4} scope="colgroup">
                <span>Broker, {freshnessOf(overview)}</span>
              </th>
              {inApp && (
                <th colSpan={4} scope="colgroup">
                  <span>This replica, since its start</span>
                </th>
              )}
            </tr>
            <tr>
              <th>Queue</th>
              <th>State</th>
              {[...WAITING, 'consumers'].map((name) => (
                <th class="number">{capitalized(name)}</th>
              ))}
              {inApp && OUTCOMES.map((name) => <th class="spark">{capitalized(name)}</th>)}
              {inApp && <td />}
            </tr>
          </thead>
          <tbody>
            {found.slice(0, showsAll ? undefined : FIRST_ROWS).map((queue) => (
              <QueueRow key={keyOf(queue)} queue={queue} overview={overview} />
            ))}
          </tbody>
        </table>
      )}
      {found.length > FIRST_ROWS && !showsAll && (
        <footer>
          <Button onClick={() => setShowsAll(true)}>Show all {formatCount(found.length, 'queue')}</Button>
        </footer>
      )}
    </Card>
  );
}

function QueueRow({ queue, overview }: { queue: QueueView; overview: Overview }) {
  const { label, handlers, depth, rates, parks, connection } = queue;
  const parked = parks ? depth.value?.parked : undefined;
  const names = handlers.map(({ name }) => name).join(', ') || 'No handler in this app';
  return (
    <tr>
      <th scope="row" class="lead">
        <a href={linkToQueue('queue', queue)}>{label}</a>
        <small title={names}>
          {overview.connections.length > 1 && `${connection} · `}
          {queue.kind === 'stream' && 'Stream · '}
          {names}
        </small>
      </th>
      <td class="state">
        <State queue={queue} />
      </td>
      {(['ready', 'retrying'] as const).map((name) => (
        <td class="number" data-label={capitalized(name)} title={depth.error}>
          <Count value={depth.value?.[name]} tone={TONE_OF[name]} />
        </td>
      ))}
      <td class="number" data-label="Parked">
        {parked ? (
          <a
            class="badge bad"
            href={linkToQueue('parked', queue)}
            aria-label={`${formatNumber(parked)} parked in ${label}`}
          >
            {formatNumber(parked)}
          </a>
        ) : (
          <Count value={parked} />
        )}
      </td>
      <td class="number" data-label="Consumers">
        <Count value={depth.value?.consumers} />
      </td>
      {overview.inApp &&
        OUTCOMES.map((name) => (
          <td class="spark" data-label={`${capitalized(name)} here`}>
            <Count value={totalOf(queue, name)} />
            {rates?.[name].some(Boolean) ? (
              <Chart
                size="row"
                label={`Chart of ${name}`}
                times={overview.sampledAt}
                lines={[{ name, values: rates[name] }]}
              />
            ) : (
              <div class="chart row flat" />
            )}
          </td>
        ))}
      {overview.inApp && (
        <td class="tools">
          <PauseButton queue={queue} overview={overview} isSmall />
        </td>
      )}
    </tr>
  );
}

function Connection({ connection }: { connection: ConnectionView }) {
  const { name, status, broker, problems, notices, confirmed, failed, buffered, reconnects } = connection;
  const publishes = `${formatNumber(confirmed)} confirmed, ${formatNumber(failed)} failed, ${formatNumber(buffered)} waiting`;
  return (
    <div class="connection">
      <div>
        <b>{name}</b>
        <code>{broker}</code>
        <Badge tone={STATUS_TONES[status]} dot>
          {status}
        </Badge>
      </div>
      <p class="muted">
        Publishes: {publishes} · {formatCount(reconnects, 'reconnect')}
      </p>
      {[...problems, ...notices].slice(0, 5).map((text, index) => (
        <p class={index < problems.length ? 'problem' : 'notice'}>{visible(capitalized(text))}</p>
      ))}
    </div>
  );
}
