import type { HandlerView, Overview, QueueView } from '../../protocol.js';
import { Badge, Banner, Card, Count, Empty, Figure, Heading } from '../components/basics.js';
import { Chart } from '../components/chart.js';
import { Icon } from '../components/icon.js';
import { capitalized, depthLine, depthTimes, OUTCOMES, PauseButton, rateLine } from '../components/queue-parts.js';
import { freshnessOf, State, TONE_OF, totalOf, WAITING } from '../components/queue-parts.js';
import { formatDuration, visible } from '../lib/format.js';
import { linkTo, linkToQueue, type Params } from '../lib/route.js';

export interface QueueProps {
  overview: Overview;
  queue: QueueView;
  params: Params;
}

const COUNTS = [
  ['inFlight', 'In flight'],
  ['handled', 'Handled'],
  ['retried', 'Retried'],
  ['parked', 'Parked'],
  ['discarded', 'Discarded'],
] as const;

export function QueueScreen({ overview, queue }: QueueProps) {
  const { label, kind, depth, handlers, parks, rates, connection } = queue;
  const isReachable = overview.connections.some(({ name, reachable }) => name === connection && reachable);
  const error = handlers.find(({ stats }) => stats?.error)?.stats?.error;
  const subtitle = (
    <>
      <State queue={queue} />
      {kind && <Badge>{kind}</Badge>}
      {overview.connections.length > 1 && <Badge>{connection}</Badge>}
    </>
  );
  return (
    <>
      <Heading title={label} trail={[['Overview', linkTo('overview')]]} subtitle={subtitle}>
        <PauseButton queue={queue} overview={overview} />
        {parks && (
          <a class={`button ${depth.value?.parked ? 'primary' : ''}`} href={linkToQueue('parked', queue)}>
            <Icon name="tray" /> Parked messages
          </a>
        )}
      </Heading>
      {isReachable && error && (
        <Banner tone="bad" title="This replica isn't consuming">
          <p>{visible(error)}</p>
        </Banner>
      )}
      {isReachable && depth.error && (
        <Banner tone="warn" title="The queue can't be counted">
          <p>{depth.error}</p>
        </Banner>
      )}
      <div class="pair">
        <Card title="On the broker" icon="broker" note={`${freshnessOf(overview)}, for all replicas`}>
          <dl class="figures">
            {WAITING.map((name) => (
              <Figure label={capitalized(name)}>
                <Count value={depth.value?.[name]} tone={TONE_OF[name]} />
              </Figure>
            ))}
            <Figure label="Consumers">
              <Count value={depth.value?.consumers} />
            </Figure>
          </dl>
          <Chart
            size="full"
            label="Chart of waiting messages"
            times={depthTimes()}
            lines={WAITING.map((name) => depthLine([queue], name))}
          />
        </Card>
        {rates && (
          <Card title="On this replica" icon="replica" note="since its start; charted per second">
            <dl class="figures">
              {OUTCOMES.map((name) => (
                <Figure label={capitalized(name)}>
                  <Count value={totalOf(queue, name)} tone={TONE_OF[name]} />
                </Figure>
              ))}
            </dl>
            <Chart
              size="full"
              label="Chart of messages per second"
              times={overview.sampledAt}
              lines={OUTCOMES.map((name) => rateLine([queue], name, overview))}
            />
          </Card>
        )}
      </div>
      <Card title="Handlers" note={overview.inApp && handlers.length > 0 && 'on this replica'}>
        {handlers.length === 0 ? (
          <Empty icon="tray" title="No handler is known for this queue" />
        ) : (
          <table class="rows">
            <thead>
              <tr>
                <th>Handler</th>
                <th>Retries after</th>
                <th class="number">Concurrency</th>
                {overview.inApp && <th>Breaker</th>}
                {overview.inApp && COUNTS.map(([, title]) => <th class="number">{title}</th>)}
              </tr>
            </thead>
            <tbody>
              {handlers.map((handler) => (
                <HandlerRow key={handler.name} handler={handler} />
              ))}
            </tbody>
          </table>
        )}
      </Card>
    </>
  );
}

function HandlerRow({ handler: { name, retryDelaysMs, concurrency, stats } }: { handler: HandlerView }) {
  const delays = retryDelaysMs.slice(0, 6).map(formatDuration).join(', ') + (retryDelaysMs.length > 6 ? ', …' : '');
  return (
    <tr>
      <th scope="row" class="lead">
        {name}
      </th>
      <td class="whole" data-label="Retries after">
        {delays || <span class="muted">no retries</span>}
      </td>
      <td class="number" data-label="Concurrency">
        {Number.isFinite(concurrency) ? concurrency : '∞'}
      </td>
      {stats && (
        <td data-label="Breaker">
          {stats.breaker ? (
            <Badge tone={stats.breaker === 'open' ? 'bad' : 'good'}>{stats.breaker}</Badge>
          ) : (
            <span class="muted">none</span>
          )}
        </td>
      )}
      {stats &&
        COUNTS.map(([field, title]) => (
          <td class="number" data-label={title}>
            <Count value={stats[field]} />
          </td>
        ))}
    </tr>
  );
}
