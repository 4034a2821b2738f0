import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Filter, GroupView, Listing } from '../../protocol.js';
import { Ago, Button, Card, Empty, Heading, Reason } from '../components/basics.js';
import { filterOf, Filters } from '../components/filters.js';
import { Reading } from '../components/reading.js';
import { SelectionButtons, type Chosen } from '../components/selection.js';
import { lastEnded } from '../lib/actions.js';
import { formatCount, formatNumber, formatTime, visible } from '../lib/format.js';
import { isQueue, linkTo, linkToQueue } from '../lib/route.js';
import { useRead } from '../lib/use-read.js';
import type { QueueProps } from './queue.js';

const FIRST_GROUPS = 6;

interface ListProps extends QueueProps {
  listing: Listing;
  /** Narrows what was listed down to `limit` messages. */
  choose: (narrower: Filter, limit: number) => Chosen;
}

export function ParkedScreen(props: QueueProps) {
  const { overview, queue, params } = props;
  const ref = { connection: queue.connection, queue: queue.queue };
  const filter = filterOf(params);
  const page = /^[1-9]\d{0,8}$/.test(params.page ?? '') ? Number(params.page) : 1;
  const read = useRead<Listing>('list', { ...ref, filter, page });
  useEffect(() => lastEnded.subscribe(() => isQueue(ref, lastEnded.value?.target) && read.again()), []);
  // The same element each time, so that a poll doesn't undo what the user has chosen and not yet submitted.
  const filters = useMemo(() => <Filters key={linkTo('', params)} queue={queue} params={params} />, [params]);

  const listing = read.status === 'done' ? read.result : undefined;
  const isFiltered = Object.keys(filter).length > 0;
  const everything = linkToQueue('parked', queue);
  const choose = (narrower: Filter, limit: number) => ({
    ...ref,
    filter: { ...filter, ...narrower, parkedUntil: listing?.lastFailedAt ?? 0 },
    limit,
  });
  const subtitle = read.status === 'done' && (
    <>
      <span>
        {formatCount(read.result.count, isFiltered ? 'matching message' : 'message')}, read at {formatTime(read.at)}
      </span>
      {isFiltered && <a href={everything}>Show all</a>}
    </>
  );
  return (
    <>
      <Heading
        title="Parked messages"
        trail={[
          ['Overview', linkTo('overview')],
          [queue.label, linkToQueue('queue', queue)],
        ]}
        subtitle={subtitle || '\u00a0'}
      >
        <Button icon="refresh" disabled={read.status === 'reading'} onClick={read.again}>
          Read again
        </Button>
        {listing && listing.count > 0 && (
          <SelectionButtons
            selection={choose({}, listing.count)}
            what={`${isFiltered ? 'these' : 'all'} ${formatNumber(listing.count)}`}
            description={isFiltered ? 'Only the messages that match the filters.' : undefined}
            readOnly={overview.readOnly}
          />
        )}
      </Heading>
      {filters}
      {read.status !== 'done' && <Reading {...{ read, queue, overview }} />}
      {listing?.count === 0 && (
        <div class="card">
          {isFiltered ? (
            <Empty icon="search" title="No parked message matches">
              <a href={everything}>Clear the filters</a>
            </Empty>
          ) : (
            <Empty icon="check" tone="good" title="Nothing is parked">
              <p>A message comes here when its handler has failed for good.</p>
            </Empty>
          )}
        </div>
      )}
      {listing && listing.count > 0 && (
        <>
          <Groups {...props} listing={listing} choose={choose} />
          <Letters key={linkTo('', params)} {...props} listing={listing} choose={choose} page={page} />
        </>
      )}
    </>
  );
}

function Groups({ overview, queue, params, listing: { groups, groupCount, count }, choose }: ListProps) {
  const [showsAll, setShowsAll] = useState(false);
  const errorOf = ({ error }: GroupView) => visible(error || 'No error was recorded');
  const largest = groupCount > groups.length ? `, the largest ${groups.length} listed` : '';
  return (
    <Card title="By error" note={`${formatCount(groupCount, 'group')}${largest}`}>
      <ul class="groups">
        {groups.slice(0, showsAll ? undefined : FIRST_GROUPS).map((group) => (
          <li key={group.id}>
            <div class="share">
              <b>{formatNumber(group.count)}</b>
              <div class="bar bad">
                <i style={{ width: `${(group.count / count) * 100}%` }} />
              </div>
            </div>
            <div class="what">
              {group.id === undefined ? (
                errorOf(group)
              ) : (
                <a href={linkToQueue('parked', queue, { ...params, page: undefined, group: group.id })}>
                  {errorOf(group)}
                </a>
              )}
              <div class="facts">
                <Reason reason={group.reason} />
                {group.handler && <span>{visible(group.handler)}</span>}
                <span>
                  first <Ago at={group.firstFailedAt} />, last <Ago at={group.lastFailedAt} />
                </span>
              </div>
            </div>
            {group.id !== undefined && (
              <SelectionButtons
                selection={choose({ group: group.id }, group.count)}
                what="this group"
                description={errorOf(group)}
                readOnly={overview.readOnly}
                isSmall
              />
            )}
          </li>
        ))}
      </ul>
      {groups.length > FIRST_GROUPS && !showsAll && (
        <footer>
          <Button onClick={() => setShowsAll(true)}>
            Show {formatCount(groups.length - FIRST_GROUPS, 'more group')}
          </Button>
        </footer>
      )}
    </Card>
  );
}

function Letters({ overview, queue, params, listing, choose, page }: ListProps & { page: number }) {
  const { letters, count, pageSize } = listing;
  const [ticked, setTicked] = useState<ReadonlySet<string>>(new Set());
  // Exact duplicates share a fingerprint, and are ticked together.
  const chosen = letters.map(({ fingerprint }) => fingerprint).filter((fingerprint) => ticked.has(fingerprint));
  const tick = (fingerprints: string[], isOn: boolean) =>
    setTicked(new Set(isOn ? [...chosen, ...fingerprints] : chosen.filter((one) => !fingerprints.includes(one))));
  const pages = Math.ceil(count / pageSize);
  const pageLink = (number: number) => linkToQueue('parked', queue, { ...params, page: number > 1 ? `${number}` : '' });
  const tools = chosen.length > 0 && (
    <SelectionButtons
      selection={choose({ fingerprint: [...new Set(chosen)] }, chosen.length)}
      what={`${chosen.length} selected`}
      readOnly={overview.readOnly}
    />
  );
  return (
    <Card title="Messages" note="oldest first" tools={tools}>
      <table class="rows letters">
        <thead>
          <tr>
            <th class="tick">
              <input
                type="checkbox"
                aria-label="Select this page"
                checked={chosen.length > 0 && chosen.length === letters.length}
                onChange={(event) =>
                  tick(
                    letters.map(({ fingerprint }) => fingerprint),
                    event.currentTarget.checked,
                  )
                }
              />
            </th>
            <th>Routing key and payload</th>
            <th>Error</th>
            <th class="number">Attempts</th>
            <th class="when">Parked</th>
          </tr>
        </thead>
        <tbody>
          {letters.map(({ fingerprint, routingKey, messageId, preview, error, attempts, failedAt }) => (
            <tr>
              <td class="tick">
                <input
                  type="checkbox"
                  aria-label={`Select ${visible(messageId ?? routingKey)}`}
                  checked={ticked.has(fingerprint)}
                  onChange={(event) => tick([fingerprint], event.currentTarget.checked)}
                />
              </td>
              <th scope="row" class="lead">
                <a href={linkToQueue('message', queue, { ...params, message: fingerprint })}>
                  {visible(routingKey) || '(no routing key)'}
                </a>
                <small>
                  <code>{visible(preview)}</code>
                </small>
              </th>
              <td class="whole">
                <span class="clamped">{visible(error ?? '')}</span>
              </td>
              <td class="number" data-label="Attempts">
                {attempts}
              </td>
              <td class="when" data-label="Parked">
                <Ago at={failedAt} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {(pages > 1 || page > 1) && (
        <footer>
          <span class="muted">
            Page {formatNumber(page)} of {formatNumber(pages)}
          </span>
          <nav class="buttons" aria-label="Pages">
            {page > 1 && (
              <a class="button" href={pageLink(Math.min(pages, page - 1))}>
                Older
              </a>
            )}
            {page < pages && (
              <a class="button" href={pageLink(page + 1)}>
                Newer
              </a>
            )}
            {page + 1 < pages && (
              <a class="button" href={pageLink(pages)}>
                Newest
              </a>
            )}
          </nav>
        </footer>
      )}
    </Card>
  );
}
