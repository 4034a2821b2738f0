import { render } from 'preact';
import { App } from './app.js';
import { poll } from './lib/overview.js';
import { applyTheme } from './lib/theme.js';

applyTheme();
void poll();
render(<App />, document.getElementById('root') as HTMLElement);
