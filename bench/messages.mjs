/** What a job sends, and where. */

const EMPTY = { id: 12345, region: 'eu', paid: true, text: '' };

/** Bytes for a client; for a Nest layer, an object whose JSON has that size. */
export function payloadOf({ json, bodyBytes }) {
  if (!json) return Buffer.alloc(bodyBytes, 'x');
  return { ...EMPTY, text: 'x'.repeat(bodyBytes - JSON.stringify(EMPTY).length) };
}

/** Gives a function that throws unless a message has the size and the headers that were sent. */
export function checkerOf(job) {
  const sizeOf = job.json ? (payload) => payload.text.length : (body) => body.length;
  const size = sizeOf(payloadOf(job));
  const sent = headersOf(job);
  return (payload, headers) => {
    if (sizeOf(payload) !== size) throw new Error('A message arrived with the wrong size.');
    if (job.contract && !payload.parsed) throw new Error('A message arrived without having passed its schema.');
    if (sent && headers.header1 !== sent.header1) throw new Error('A message arrived without its headers.');
  };
}

export function headersOf({ headers }) {
  if (headers === 0) return undefined;
  return Object.fromEntries(Array.from({ length: headers }, (_, n) => [`header${n}`, n % 2 ? `value-${n}` : n * 1000]));
}

export const keysOf = ({ keys }) => Array.from({ length: keys }, (_, n) => `order.${n}.created`);

export function bindingsOf(job) {
  if (job.exchangeType === 'fanout') return [''];
  return keysOf(job).map((key) => (job.wildcards ? key.replace('created', '*') : key));
}

export const withFrameMax = ({ url, frameMax }) => (frameMax ? `${url}?frameMax=${frameMax}` : url);
