import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ActionView, BodyView, Field, LetterView } from '../../protocol.js';
import { Ago, Button, Card, Empty, Heading, Reason } from '../components/basics.js';
import { Editor } from '../components/editor.js';
import { Reading } from '../components/reading.js';
import { ExportLink, PurgeDialog } from '../components/selection.js';
import { lastEnded, outcomeOf, start, startOrNotify } from '../lib/actions.js';
import { formatCount, formatDate, visible } from '../lib/format.js';
import { indented, layOut, problemWithJson } from '../lib/json.js';
import { go, isQueue, linkTo, linkToQueue } from '../lib/route.js';
import { useRead } from '../lib/use-read.js';
import type { QueueProps } from './queue.js';

/** A longer payload is shown without colours, which take an element for each token. */
const MAX_COLOURED_LENGTH = 30_000;
const FORMS = { json: 'JSON', text: 'text', decoded: 'decoded by its codec', bytes: 'binary' };

export function MessageScreen({ overview, queue, params }: QueueProps) {
  const { message: fingerprint = '', ...listParams } = params;
  const ref = { connection: queue.connection, queue: queue.queue };
  const read = useRead<LetterView | null>('letter', { ...ref, fingerprint });
  const [open, setOpen] = useState<'edit' | 'purge'>();
  const isStarting = useRef(false);
  const list = linkToQueue('parked', queue, listParams);

  const isAboutThis = ({ kind, target, detail }: ActionView) =>
    kind !== 'export' && isQueue(ref, target) && detail.includes(fingerprint);
  useEffect(
    () => lastEnded.subscribe(() => lastEnded.value?.state === 'done' && isAboutThis(lastEnded.value) && go(list)),
    [list],
  );

  const letter = read.status === 'done' ? read.result : undefined;
  const selection = { ...ref, filter: { fingerprint: [fingerprint] }, limit: 1 };
  const disabled = overview.actions.some((action) => action.endedAt === undefined && isAboutThis(action));
  const replay = () => {
    if (isStarting.current) return;
    isStarting.current = true;
    void startOrNotify('replay', selection).then(() => (isStarting.current = false));
  };
  const onClose = () => setOpen(undefined);
  return (
    <>
      <Heading
        title={visible(letter?.routingKey ?? '') || 'Parked message'}
        trail={[
          ['Overview', linkTo('overview')],
          [queue.label, linkToQueue('queue', queue)],
          ['Parked messages', list],
        ]}
        subtitle={
          letter && (
            <>
              <Reason reason={letter.reason} />
              <span>
                Parked <Ago at={letter.failedAt} /> after {formatCount(letter.attempts, 'attempt')}
              </span>
            </>
          )
        }
      >
        {letter && !overview.readOnly && (
          <>
            <Button icon="replay" look="primary" disabled={disabled} onClick={replay}>
              Replay
            </Button>
            <Button icon="edit" disabled={disabled} onClick={() => setOpen('edit')}>
              Edit and replay
            </Button>
          </>
        )}
        {letter && <ExportLink selection={selection} what="this message" />}
        {letter && !overview.readOnly && (
          <Button icon="trash" look="danger" disabled={disabled} onClick={() => setOpen('purge')}>
            Purge
          </Button>
        )}
      </Heading>
      {read.status !== 'done' && <Reading {...{ read, queue, overview }} />}
      {letter === null && (
        <div class="card">
          <Empty icon="search" title="This message is no longer parked">
            <p>It was replayed or purged, or someone else is reading the queue just now.</p>
            <a href={list}>See the parked messages</a>
          </Empty>
        </div>
      )}
      {letter && <Details letter={letter} />}
      {letter && open === 'edit' && (
        <Editor
          letter={letter}
          onReplay={(edit) => start('replay', { ...selection, edit }).then(outcomeOf)}
          onClose={onClose}
        />
      )}
      {open === 'purge' && <PurgeDialog selection={selection} onClose={onClose} />}
    </>
  );
}

function Details({ letter }: { letter: LetterView }) {
  const { error, code, causes, stack, body, headers, properties, handler, exchange, routingKey, failedAt } = letter;
  const origin = [
    { name: 'exchange', text: exchange || '(default)' },
    { name: 'routingKey', text: routingKey },
  ];
  const [own, bookkeeping] = [false, true].map((wanted) => headers.filter((one) => !!one.isBookkeeping === wanted));
  const when = failedAt === undefined ? undefined : formatDate(failedAt);
  return (
    <>
      <Card title="Failure" note={visible([handler, when].filter(Boolean).join(' · '))}>
        <div class="failure">
          <p class="error">
            {code && <code>{visible(code)}</code>}
            {visible(error ?? 'No error was recorded. The broker or another client put this message here.')}
          </p>
          {causes.length > 0 && (
            <ol class="causes" aria-label="Causes">
              {causes.map((cause) => (
                <li>{visible(cause)}</li>
              ))}
            </ol>
          )}
        </div>
        {stack && (
          <details open>
            <summary>Stack</summary>
            <pre class="stack" tabIndex={0}>
              {visible(stack)}
            </pre>
          </details>
        )}
      </Card>
      <div class="pair top">
        <Card
          title="Payload"
          note={`${FORMS[body.form]}, ${formatCount(body.bytes, 'byte')}${body.isCut ? '; only its start is shown' : ''}`}
        >
          <Payload body={body} />
        </Card>
        <div class="stacked">
          <Card title="Headers">
            {own.length > 0 ? <Fields fields={own} /> : <p class="none">The publisher set none.</p>}
            {bookkeeping.length > 0 && (
              <details>
                <summary>{bookkeeping.length} added on its way here</summary>
                <Fields fields={bookkeeping} />
              </details>
            )}
          </Card>
          <Card title="Properties">
            <Fields fields={[...origin, ...properties]} />
          </Card>
        </div>
      </div>
    </>
  );
}

function Payload({ body }: { body: BodyView }) {
  const { form, text } = body;
  const content = useMemo(() => {
    if (form === 'text' || form === 'bytes' || problemWithJson(text)) return visible(text);
    if (text.length > MAX_COLOURED_LENGTH) return visible(indented(text));
    return layOut(text).map(({ kind, text }) => (kind === 'plain' ? text : <span class={kind}>{visible(text)}</span>));
  }, [body]);
  return (
    <pre class={`payload ${form}`} tabIndex={0}>
      {content}
    </pre>
  );
}

function Fields({ fields }: { fields: readonly Field[] }) {
  return (
    <dl class="fields">
      {fields.map(({ name, text }) => (
        <div>
          <dt>{visible(name)}</dt>
          <dd>{visible(text)}</dd>
        </div>
      ))}
    </dl>
  );
}
