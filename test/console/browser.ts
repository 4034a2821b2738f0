/** One Chromium for a test file. A test fails if its page throws, breaks its policy, or asks another server. */
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser, type BrowserContext, type Locator, type Page } from 'playwright-core';
import { SESSION } from '../support/console.js';
import { until } from '../support/wait.js';

const TIMEOUT_MS = 30_000;

let browser: Browser;
const contexts: BrowserContext[] = [];
const complaints: string[] = [];

beforeAll(async () => {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const onPath = ['chromium', 'google-chrome'].flatMap((name) => folders.map((folder) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (executablePath === undefined) throw new Error('Install chromium, or set CHROMIUM to its path');
  browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
});

afterEach(async () => {
  await Promise.all(contexts.splice(0).map((context) => context.close()));
  expect(complaints.splice(0)).toEqual([]);
});

afterAll(() => browser?.close());

/** A new browser profile, signed in to the app at `url`. */
export async function newPage(url: string, options = {}): Promise<Page> {
  const { origin } = new URL(url);
  const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, ...options });
  contexts.push(context);
  context.setDefaultTimeout(TIMEOUT_MS);
  await context.addCookies([{ ...SESSION, url: origin }]);
  const page = await context.newPage();
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (line) => /Content.Security|Trusted/i.test(line.text()) && complaints.push(line.text()));
  page.on('request', (request) => request.url().startsWith(origin) || complaints.push(`It loaded ${request.url()}`));
  return page;
}

export async function open(url: string, options = {}): Promise<Page> {
  const page = await newPage(url, options);
  await page.goto(url);
  return page;
}

export function button(within: Page | Locator, name: string | RegExp): Locator {
  return within.getByRole('button', { name, exact: true });
}

export function link(within: Page | Locator, name: string | RegExp): Locator {
  return within.getByRole('link', { name, exact: true });
}

export function region(page: Page, name: string): Locator {
  return page.getByRole('region', { name, exact: true });
}

export function sees(within: Page | Locator, text: string | RegExp): Promise<void> {
  return within.getByText(text).first().waitFor();
}

export function eventually<T>(condition: () => T | Promise<T>, what: string) {
  return until(condition, what, TIMEOUT_MS);
}
