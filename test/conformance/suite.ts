import { browserRules } from './browser-rules.js';
import { connectionRules } from './connection-rules.js';
import type { Harness } from './harness.js';
import { messageRules } from './message-rules.js';
import { receiverRules } from './receiver-rules.js';
import { Scene } from './scene.js';
import { senderRules } from './sender-rules.js';
import { topologyRules } from './topology-rules.js';

/** Holds a driver to the rules in libs/core/driver.ts. Call it inside a `describe`. */
export function conformanceSuite(harness: Harness, scene = new Scene(harness)): void {
  describe('a connection', () => connectionRules(scene));
  describe('a sender', () => senderRules(scene));
  describe('a receiver', () => receiverRules(scene));
  describe('a message', () => messageRules(scene));
  scene.describeWith('topology')('the topology admin', () => topologyRules(scene));
  scene.describeWith('openBrowser')('a browser', () => browserRules(scene));
}
