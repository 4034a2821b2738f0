/** The whole page is one response. So it works under any prefix or proxy, and its policy can name its one script by hash. */
import { createHash } from 'node:crypto';
import { SCRIPT, STYLE } from '../page-bundle.js';
import { respond, type ConsoleResponse } from './messages.js';

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#4f46e5"/><path d="M9 11v10M15 11v10M21 12l4 4-4 4" fill="none" stroke="#fff" stroke-width="3" stroke-linecap="round" stroke-linejoin="round"/></svg>`;

export function pageResponse(): ConsoleResponse {
  const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="robots" content="noindex">
<title>AMQP console</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${STYLE}</style>
</head>
<body>
<noscript>The console needs JavaScript.</noscript>
<div id="root"></div>
<script>${SCRIPT}</script>
</body>
</html>`;
  const policy = [
    `default-src 'none'`,
    `script-src ${hashOf(SCRIPT)}`,
    `style-src ${hashOf(STYLE)}`,
    `connect-src 'self'`,
    `img-src data:`,
    `base-uri 'none'`,
    `form-action 'none'`,
    `frame-ancestors 'none'`,
    // With no policy allowed, the browser refuses to turn any string into markup.
    `require-trusted-types-for 'script'`,
    `trusted-types 'none'`,
  ];
  return respond('text/html', html, 200, { 'content-security-policy': policy.join('; ') });
}

function hashOf(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}
