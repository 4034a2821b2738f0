/** The built-in transport's `urls`, read as amqplib reads them. */
import { either, integer, object, optional, secret, text } from '../../core/schema.js';
import { isWebSocketUrl } from '../../core/url.js';
import { withoutUnset } from '../../runtime/index.js';
import { upTo } from './lenient.js';

export interface BuiltInUrl {
  protocol?: string;
  hostname?: string;
  port?: number;
  username?: string;
  password?: string;
  locale?: string;
  frameMax?: number;
  channelMax?: number;
  heartbeat?: number;
  vhost?: string;
}

const urlObject = object<BuiltInUrl>({
  protocol: optional(text),
  hostname: optional(text),
  port: (value, path, problems) => optional(integer(1, 65_535))(value || undefined, path, problems),
  username: optional(secret),
  password: optional(secret),
  locale: optional(text),
  frameMax: upTo(2 ** 32 - 1),
  channelMax: upTo(65_535),
  heartbeat: upTo(65_535),
  vhost: optional(text),
});

export const builtInUrl = either<string | BuiltInUrl>((value) => (typeof value === 'object' ? urlObject : secret));

export function urlOf(url: string | BuiltInUrl): string {
  if (typeof url === 'string') return isWebSocketUrl(url) ? url : normalized(url);
  const { port, vhost, heartbeat, frameMax, channelMax } = url;
  const [protocol, hostname] = [url.protocol || 'amqp', url.hostname || 'localhost'];
  const host = hostname.includes(':') && !hostname.startsWith('[') ? `[${hostname}]` : hostname;
  // amqplib percent-decodes the vhost of such an object, but not its credentials.
  const encoded = vhost ? vhost.replace(/[^%]+/g, encodeURIComponent) : undefined;
  const isWebSocket = isWebSocketUrl(`${protocol}:`);
  const path = encoded && !isWebSocket ? `/${encoded}` : '';
  const parameters = withoutUnset({
    heartbeat,
    frame_max: frameMax,
    channel_max: channelMax,
    vhost: isWebSocket ? encoded : undefined,
  });
  const query = Object.entries(parameters).map((entry) => entry.join('='));
  const credentials = [url.username ?? 'guest', url.password ?? 'guest'].map(encodeURIComponent).join(':');
  return `${protocol.replace(/:$/, '')}://${credentials}@${host}${port ? `:${port}` : ''}${path}${query.length > 0 ? `?${query.join('&')}` : ''}`;
}

/** amqplib takes a vhost with slashes, as in `amqp://host//`, and two parameters that we have no use for. */
function normalized(url: string): string {
  const parts = /^(\w+:\/\/[^/?,]*)(?:\/([^?@,]*))?(?:\?([^@,]*))?$/.exec(url);
  if (parts === null) return url;
  const [, origin, vhost = '', query = ''] = parts;
  const kept = query.split('&').filter((pair) => pair !== '' && !/^(locale|maxFrameSize)=/.test(pair));
  return origin + (vhost && `/${vhost.replaceAll('/', '%2F')}`) + (kept.length > 0 ? `?${kept.join('&')}` : '');
}
