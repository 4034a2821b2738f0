import { useState } from 'preact/hooks';
import type { Edit, LetterView } from '../../protocol.js';
import { visibleJson } from '../lib/format.js';
import { indented, problemWithJson } from '../lib/json.js';
import { Dialog } from './dialog.js';

type Headers = NonNullable<Edit['headers']>;

interface EditorProps {
  letter: LetterView;
  /** If it rejects, the edits stay on the screen. */
  onReplay: (edit: Edit) => Promise<unknown>;
  onClose: () => void;
}

/** Only what the user changes is sent, so that the rest keeps its bytes and its wire types. */
export function Editor({ letter, onReplay, onClose }: EditorProps) {
  const { form, text, fixedBecause } = letter.body;
  const isJson = form !== 'text' && !fixedBecause;
  const [before] = useState(() => ({
    body: isJson && !problemWithJson(text) ? visibleJson(indented(text)) : text,
    headers: Object.fromEntries(
      letter.headers.flatMap(({ name, editable }) => (editable === undefined ? [] : [[name, editable] as const])),
    ),
  }));
  const [body, setBody] = useState(before.body);
  const [headers, setHeaders] = useState(visibleJson(JSON.stringify(before.headers, null, 2)));
  const isEdited = body !== before.body;
  const bodyProblem = isJson && isEdited ? problemWithJson(body) : undefined;
  const headerProblem = problemWithJson(headers) ?? problemWithHeaders(JSON.parse(headers));
  // A text area turns every line break into a line feed.
  const withOwnBreaks = () => (text.includes('\r\n') ? body.replace(/\r?\n/g, '\r\n') : body);
  const replay = () =>
    onReplay({
      body: isEdited ? withOwnBreaks() : undefined,
      headers: changesTo(before.headers, JSON.parse(headers) as Headers),
    });
  return (
    <Dialog
      title="Edit and replay"
      confirm="Replay the edited message"
      isWide
      canConfirm={!bodyProblem && !headerProblem}
      onConfirm={replay}
      onClose={onClose}
    >
      <p>The edited message takes the place of the parked one. To keep the original, export it first.</p>
      {fixedBecause ? (
        <p class="notice">{fixedBecause}.</p>
      ) : (
        <Area label="Payload" rows={12} value={body} problem={bodyProblem} onInput={setBody} />
      )}
      <Area label="Headers" rows={5} value={headers} problem={headerProblem} onInput={setHeaders} />
      <p class="hint">Headers that are not shown here stay as they are.</p>
    </Dialog>
  );
}

interface AreaProps {
  label: string;
  rows: number;
  value: string;
  problem: string | undefined;
  onInput: (value: string) => void;
}

function Area({ label, rows, value, problem, onInput }: AreaProps) {
  return (
    <>
      <label class="field">
        {label}
        <textarea
          {...{ rows, value }}
          autocapitalize="off"
          spellcheck={false}
          aria-invalid={problem !== undefined}
          onInput={(event) => onInput(event.currentTarget.value)}
        />
      </label>
      {problem && (
        <p class="problem" role="status">
          {problem}
        </p>
      )}
    </>
  );
}

function problemWithHeaders(headers: unknown): string | undefined {
  if (typeof headers !== 'object' || headers === null || Array.isArray(headers)) return 'The headers must be an object';
  for (const [name, value] of Object.entries(headers)) {
    if (typeof value === 'object' && value !== null) return `${name} must be a string, a number or a boolean`;
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)
      return `${name} is too large to stay exact; write it as a string`;
  }
  return undefined;
}

function changesTo(before: Headers, after: Headers): Headers {
  const removed = Object.keys(before).filter((name) => !Object.hasOwn(after, name));
  const changed = Object.entries(after).filter(([name, value]) => value !== before[name]);
  return Object.fromEntries([...removed.map((name) => [name, null] as const), ...changed]);
}
