import { useState } from 'preact/hooks';
import type { OutboxView, Overview, Reading } from '../../protocol.js';
import { Ago, Button, Card, Count, Empty, Figure, Heading } from '../components/basics.js';
import { Dialog } from '../components/dialog.js';
import { start, startOrNotify } from '../lib/actions.js';
import { formatCount, formatDuration, formatNumber, visible } from '../lib/format.js';

export function OutboxFigures({ outbox: { value, error } }: { outbox: Reading<OutboxView> }) {
  if (error) return <p class="problem inset">The database doesn't answer: {error}</p>;
  return (
    <dl class="figures">
      <Figure label="Pending">
        <Count value={value?.pending} />
      </Figure>
      <Figure label="Oldest">
        {value?.pending ? formatDuration(Math.round(value.oldestPendingMs)) : <Count value={undefined} />}
      </Figure>
      <Figure label="Scheduled">
        <Count value={value?.scheduled} />
      </Figure>
      <Figure label="Failed">
        <Count value={value?.failed} tone="bad" />
      </Figure>
    </dl>
  );
}

export function OutboxScreen({ outbox, overview }: { outbox: Reading<OutboxView>; overview: Overview }) {
  const [discarding, setDiscarding] = useState<string>();
  const { rows = [], failed = 0 } = outbox.value ?? {};
  const retry = (messageIds: string[]) => void startOrNotify('retry', { messageIds });
  const retryAll = !overview.readOnly && rows.length > 1 && (
    <Button icon="replay" look="primary" onClick={() => retry(rows.map(({ messageId }) => messageId))}>
      Retry these {rows.length}
    </Button>
  );
  return (
    <>
      <Heading title="Outbox" />
      <Card title="Backlog" note="in the database, for all replicas">
        <OutboxFigures outbox={outbox} />
      </Card>
      {outbox.value && (
        <Card
          title="Failed messages"
          note={failed > rows.length && `the oldest ${rows.length} of ${formatNumber(failed)}`}
          tools={retryAll}
        >
          {rows.length === 0 && (
            <Empty icon="check" tone="good" title="No message has failed">
              <p>A message comes here when the broker has refused it, or couldn't route it, at every attempt.</p>
            </Empty>
          )}
          <ul class="groups">
            {rows.map(({ messageId, exchange, routingKey, orderKey, attempts, error, failedAt }) => (
              <li key={messageId}>
                <div class="what">
                  <b>{visible(`${exchange || '(default exchange)'} → ${routingKey}`)}</b>
                  <p class="problem">{visible(error)}</p>
                  <div class="facts">
                    <code>{visible(messageId)}</code>
                    <span>
                      {formatCount(attempts, 'attempt')}, the last <Ago at={failedAt} />
                    </span>
                    {orderKey !== undefined && <span>holds up the key {visible(orderKey)}</span>}
                  </div>
                </div>
                {!overview.readOnly && (
                  <div class="buttons">
                    <Button icon="replay" label={`Retry ${messageId}`} onClick={() => retry([messageId])}>
                      Retry
                    </Button>
                    <Button
                      icon="trash"
                      look="quiet"
                      label={`Discard ${messageId}`}
                      onClick={() => setDiscarding(messageId)}
                    />
                  </div>
                )}
              </li>
            ))}
          </ul>
        </Card>
      )}
      {discarding !== undefined && (
        <Dialog
          title="Discard this message?"
          confirm="Discard it"
          isDestructive
          onConfirm={() => start('discard', { messageIds: [discarding] })}
          onClose={() => setDiscarding(undefined)}
        >
          <blockquote>{visible(discarding)}</blockquote>
          <p>It is deleted for good, and is never sent. Later messages with its order key go on.</p>
        </Dialog>
      )}
    </>
  );
}
