import { useEffect, useRef } from 'preact/hooks';
import type { ConnectionView, Overview } from '../protocol.js';
import { Banner, Empty, Heading, Skeleton } from './components/basics.js';
import { Sidebar } from './components/sidebar.js';
import { Tray } from './components/tray.js';
import { formatTime, visible } from './lib/format.js';
import { keyOf, live } from './lib/overview.js';
import { isQueue, linkTo, route, type Route } from './lib/route.js';
import { useStore } from './lib/store.js';
import { ActivityScreen } from './screens/activity.js';
import { MessageScreen } from './screens/message.js';
import { OutboxScreen } from './screens/outbox.js';
import { OverviewScreen } from './screens/overview.js';
import { ParkedScreen } from './screens/parked.js';
import { QueueScreen } from './screens/queue.js';
import { TopologyScreen } from './screens/topology.js';

export function App() {
  const { overview, error, isBalanced } = useStore(live);
  const current = useStore(route);
  const main = useRef<HTMLElement>(null);
  const place = [current.screen, current.params.connection, current.params.queue].join();
  const firstPlace = useRef<string | undefined>(place);

  // As after loading a page, the keyboard and a screen reader go on from the top of the new screen.
  useEffect(() => {
    if (firstPlace.current === place) return;
    firstPlace.current = undefined;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);

  return (
    <>
      <button type="button" class="button primary skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <Sidebar overview={overview} route={current} />
      <main ref={main} tabIndex={-1} class={error && overview ? 'stale' : ''}>
        {error && (
          <Banner tone="bad" title={error}>
            <p>{overview && `The figures below are from ${formatTime(overview.now)}. `}The page keeps trying.</p>
          </Banner>
        )}
        {isBalanced && (
          <Banner tone="warn" title="Several replicas take turns at answering">
            <p>Charts, jobs and pauses belong to one replica. Use sticky sessions, or connect to one replica.</p>
          </Banner>
        )}
        {!error && overview?.connections.map((connection) => <Trouble connection={connection} />)}
        {overview ? <Screen overview={overview} route={current} /> : <Skeleton label="Loading" />}
      </main>
      {overview && !error && <Tray actions={overview.actions} readOnly={overview.readOnly} />}
    </>
  );
}

function Trouble({ connection: { name, broker, reachable, status, problems } }: { connection: ConnectionView }) {
  if (reachable && status !== 'blocked') return null;
  const title = reachable ? `The broker at ${broker} blocks publishing` : `The broker at ${broker} can't be reached`;
  const effect = reachable ? 'A replay waits until that is over.' : 'Its figures return when it does.';
  return (
    <Banner tone="bad" title={title}>
      <p>
        Connection '{name}': {visible(problems[0] ?? status).replace(/\.$/, '')}. {effect}
      </p>
    </Banner>
  );
}

function Screen({ overview, route: { screen, params } }: { overview: Overview; route: Route }) {
  if (screen === 'overview') return <OverviewScreen overview={overview} />;
  if (screen === 'topology') return <TopologyScreen overview={overview} />;
  if (screen === 'activity') return <ActivityScreen overview={overview} />;
  if (screen === 'outbox' && overview.outbox) return <OutboxScreen outbox={overview.outbox} overview={overview} />;
  const queue = overview.queues.find((one) => isQueue(params, one));
  if (queue) {
    const props = { overview, queue, params };
    if (screen === 'queue') return <QueueScreen key={keyOf(queue)} {...props} />;
    if (screen === 'parked') return <ParkedScreen key={keyOf(queue)} {...props} />;
    if (screen === 'message' && params.message) return <MessageScreen key={params.message} {...props} />;
  }
  return (
    <>
      <Heading title="Not found" />
      <div class="card">
        <Empty icon="search" title={params.queue && !queue ? 'There is no such queue here' : 'There is no such screen'}>
          <p>The link may be for another app, or for another version of this one.</p>
          <a href={linkTo('overview')}>Go to the overview</a>
        </Empty>
      </div>
    </>
  );
}
