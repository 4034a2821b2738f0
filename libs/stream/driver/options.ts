import { callback, convert, either, integer, object, oneOf, optional, parse, refuse } from '../../core/schema.js';
import { BUILT_IN_CODECS, COMPRESSIONS } from '../codec/compression.js';
import type { Compression, CompressionCodec, CompressionCodecs } from '../codec/compression.js';
import type { NodeAddress } from '../protocol/handshake.js';
import type { SubEntryFormat } from '../protocol/publisher.js';

/** Says where to connect in order to reach a node. `entry` is the address in the URL. */
export type AddressResolver = (advertised: NodeAddress, entry: NodeAddress) => NodeAddress | PromiseLike<NodeAddress>;

/** For `rabbitStream()`. */
export interface RabbitStreamOptions {
  /**
   * For a cluster whose advertised addresses can't be reached. `'entry'` is for a load balancer: it connects to the URL's
   * address again until the wanted node answers. Default: the advertised address.
   */
  addressResolver?: AddressResolver | 'entry';
  /**
   * Packs up to `size` messages of one turn of the event loop into one entry. Messages with a `producer` or a
   * `filterValue` are never packed. Only stream-protocol clients can read compressed entries. Default: off.
   */
  subEntries?: { size: number; compression?: Compression };
  /** Compressions beside gzip, for reading and writing. */
  codecs?: Omit<CompressionCodecs, 'none'>;
}

export interface StreamSettings {
  readonly resolveAddress: AddressResolver;
  readonly subEntries: SubEntryFormat | undefined;
  readonly codecs: CompressionCodecs;
}

export const asAdvertised: AddressResolver = (advertised) => advertised;

const SUBJECT = 'The options of rabbitStream() are invalid';

const codec = optional(
  convert('an object with compress() and decompress()', (value) => {
    const { compress, decompress } = Object(value) as Record<string, unknown>;
    return typeof compress === 'function' && typeof decompress === 'function' ? (value as CompressionCodec) : undefined;
  }),
);

const schema = object<RabbitStreamOptions>({
  addressResolver: optional(
    either<AddressResolver | 'entry'>((value) => (typeof value === 'string' ? oneOf('entry') : callback())),
  ),
  subEntries: optional(object({ size: integer(1, 0xffff), compression: optional(oneOf(...COMPRESSIONS)) })),
  codecs: optional(object({ gzip: codec, snappy: codec, lz4: codec, zstd: codec })),
});

/** Throws `CONFIG_INVALID`. */
export function settingsOf(given: RabbitStreamOptions): StreamSettings {
  const { addressResolver, subEntries, codecs: own } = parse(schema, given, SUBJECT);
  const codecs = { ...BUILT_IN_CODECS, ...own, gzip: own?.gzip ?? BUILT_IN_CODECS.gzip };
  const compression = subEntries?.compression ?? 'none';
  const chosen = codecs[compression];
  if (chosen === undefined)
    refuse(SUBJECT, [`subEntries.compression is '${compression}', which needs codecs.${compression}`]);
  return {
    resolveAddress: addressResolver === 'entry' ? (_, entry) => entry : (addressResolver ?? asAdvertised),
    subEntries: subEntries && chosen && { size: subEntries.size, compression, codec: chosen },
    codecs,
  };
}
