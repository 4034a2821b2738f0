import type { IncomingHttpHeaders } from 'node:http';
import { orElse } from '../../core/errors.js';

/**
 * Which page made a request. A browser adds its user's cookies whichever page that is, so a guard can't tell. It sends
 * `Sec-Fetch-Site` only over HTTPS and to localhost; elsewhere `Origin` or `Referer` is compared with `Host`.
 * `X-Forwarded-Host` doesn't count, since an app with open CORS lets any page set it.
 */
export function originOf(headers: IncomingHttpHeaders): 'own' | 'foreign' | 'unknown' {
  const site = headers['sec-fetch-site'];
  if (site === 'none') return 'unknown';
  if (site !== undefined) return site === 'same-origin' ? 'own' : 'foreign';
  const source = headers.origin ?? headers.referer;
  if (source === undefined) return 'unknown';
  return orElse(() => new URL(source).host, '') === headers.host?.toLowerCase() ? 'own' : 'foreign';
}
