import { Store } from './store.js';

const KEY = 'amqp-console-theme';
const system = matchMedia('(prefers-color-scheme: dark)');

export const isDark = new Store(false);

/** Follows the system until the user chooses. */
export function applyTheme(): void {
  const chosen = withStorage((storage) => storage.getItem(KEY));
  show(chosen ? chosen === 'dark' : system.matches);
  system.onchange = applyTheme;
}

export function toggleTheme(): void {
  const dark = !isDark.value;
  withStorage((storage) =>
    dark === system.matches ? storage.removeItem(KEY) : storage.setItem(KEY, dark ? 'dark' : 'light'),
  );
  show(dark);
}

function show(dark: boolean): void {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  isDark.set(dark);
}

/** A browser that blocks site data throws at the mere access. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}
