/** Reads content types and encodings as clients in other languages really write them. */
import { isUtf8 } from 'node:buffer';
import { compressionNamed, type Compression } from './compression.js';

export interface BodyFormat {
  /** Lower case, without parameters; empty if the message has no content type. */
  readonly type: string;
  readonly kind: 'json' | 'text' | 'other' | 'unlabelled';
  /** `undefined` for UTF-8. */
  readonly charset: string | undefined;
  readonly compression: Compression | undefined;
}

export function readBodyFormat(contentType = '', contentEncoding = ''): BodyFormat {
  const type = contentType.split(';', 1)[0].trim().toLowerCase();
  // Spring and Celery put the charset into the encoding; Spring writes `gzip:UTF-8` or `gzip, UTF-8` for both.
  const encodings = contentEncoding.toLowerCase().split(/[\s,:;]+/);
  const charset = /;\s*charset\s*=\s*"?([\w.:-]+)/i.exec(contentType)?.[1].toLowerCase() ?? encodings.find(isCharset);
  return {
    type,
    kind: kindOf(type),
    charset: charset && standardName(charset),
    compression: encodings.map(compressionNamed).find(Boolean),
  };
}

function kindOf(type: string): BodyFormat['kind'] {
  if (type === '') return 'unlabelled';
  if (/(^|[/+]|\/x-)json$/.test(type)) return 'json';
  return /^text(\/|$)|[/+]xml$/.test(type) ? 'text' : 'other';
}

function isCharset(name: string): boolean {
  return /^(utf[-_]?\d|iso[-_]?8859|windows-|cp125|latin|(us-)?ascii|shift.jis|euc-|gb|big5|koi8)/.test(name);
}

/** Python's and Java's spellings as `TextDecoder` knows them. It would read ASCII as windows-1252, which garbles UTF-8. */
function standardName(charset: string): string | undefined {
  const bare = charset.replace(/[-_]/g, '');
  if (/^(utf8(sig)?|(us)?ascii)$/.test(bare)) return undefined;
  if (bare.startsWith('latin')) return bare;
  return bare.startsWith('utf') ? `utf-${bare.slice(3)}` : charset.replaceAll('_', '-');
}

/** Throws on bytes that aren't text in that charset: a silent replacement character would change the data. */
export function decodeText(bytes: Buffer, charset: string | undefined): string {
  const actual = charsetOf(bytes, charset);
  if (actual !== undefined) {
    const decoder = new TextDecoder(actual, { fatal: true });
    // Without `stream`, some versions of Node read windows-1252 as Latin-1, and lose the euro sign and curly quotes.
    return decoder.decode(bytes, { stream: true }) + decoder.decode();
  }
  const text = bytes.toString();
  if (text.includes('\ufffd') && !isUtf8(bytes)) throw new Error('it is not valid UTF-8');
  return text.charCodeAt(0) === 0xfeff ? text.slice(1) : text;
}

/** A UTF-16 byte order mark decides, where the label doesn't name another charset. */
function charsetOf(bytes: Buffer, charset: string | undefined): string | undefined {
  if (charset !== undefined && !charset.startsWith('utf-16')) return charset;
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  return bytes[0] === 0xfe && bytes[1] === 0xff ? 'utf-16be' : charset;
}
