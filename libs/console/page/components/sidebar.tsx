import type { Overview } from '../../protocol.js';
import { formatNumber } from '../lib/format.js';
import { keyOf } from '../lib/overview.js';
import { isQueue, linkTo, linkToQueue, type Route } from '../lib/route.js';
import { useStore } from '../lib/store.js';
import { isDark, toggleTheme } from '../lib/theme.js';
import { Badge, Button } from './basics.js';
import { Icon } from './icon.js';
import { capitalized, stateOf } from './queue-parts.js';

const SCREENS = ['overview', 'topology', 'outbox', 'activity'] as const;

export function Sidebar({ overview, route }: { overview: Overview | undefined; route: Route }) {
  const dark = useStore(isDark);
  const failed = overview?.outbox?.value?.failed;
  return (
    <header class="sidebar">
      <div class="brand">
        <span class="logo">
          <Icon name="logo" />
        </span>
        AMQP console
        <Button
          icon={dark ? 'sun' : 'moon'}
          look="quiet"
          label={`Switch to the ${dark ? 'light' : 'dark'} theme`}
          onClick={toggleTheme}
        />
      </div>
      <nav class="screens" aria-label="Screens">
        {SCREENS.filter((screen) => screen !== 'outbox' || overview?.outbox).map((screen) => (
          <a key={screen} href={linkTo(screen)} aria-current={route.screen === screen ? 'page' : undefined}>
            <Icon name={screen} />
            <span class="name">{capitalized(screen)}</span>
            {screen === 'outbox' && <Tally count={failed} what="failed" />}
          </a>
        ))}
      </nav>
      <nav class="queues" aria-label="Queue list">
        {overview?.queues.length ? <h2>Queues</h2> : null}
        {overview?.queues.map((queue) => (
          <a
            key={keyOf(queue)}
            href={linkToQueue('queue', queue)}
            title={`${queue.label} on ${queue.connection}: ${stateOf(queue).text}`}
            aria-current={isQueue(route.params, queue) ? 'page' : undefined}
          >
            <i class={`dot ${stateOf(queue).tone}`} />
            <span class="name">{queue.label}</span>
            <Tally count={queue.depth.value?.parked} what="parked" />
          </a>
        ))}
      </nav>
      {overview && (
        <div class="replica">
          <span>{overview.inApp ? 'This replica' : 'Command line'}</span>
          <b title={`Process ${overview.replica.pid}`}>{overview.replica.host}</b>
          {overview.readOnly && (
            <Badge tone="info">
              <Icon name="lock" /> read-only
            </Badge>
          )}
        </div>
      )}
    </header>
  );
}

function Tally({ count, what }: { count: number | undefined; what: string }) {
  if (!count) return null;
  return (
    <Badge tone="bad">
      {formatNumber(count)}
      <span class="hidden"> {what}</span>
    </Badge>
  );
}
