import { gunzipSync, gzipSync } from 'node:zlib';

/** In the order of their codes in a sub-entry. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;

/** How a sub-entry batch is compressed. All but `none` and `gzip` need an entry in `codecs`. */
export type Compression = (typeof COMPRESSIONS)[number];

/** Packs and unpacks the records of a sub-entry, synchronously. */
export interface CompressionCodec {
  /** `records` is reused after the call. */
  compress(records: Buffer): Uint8Array;
  /** `size` is what the sub-entry says that the result will have. Produce no more than that. */
  decompress(data: Buffer, size: number): Uint8Array;
}

export type CompressionCodecs = Partial<Record<Compression, CompressionCodec>>;

export const BUILT_IN_CODECS: CompressionCodecs = {
  none: { compress: (records) => records, decompress: (data) => data },
  gzip: {
    compress: (records) => gzipSync(records),
    decompress: (data, size) => gunzipSync(data, { maxOutputLength: Math.max(size, 1) }),
  },
};
