import { fetchSnapshot, type ManagementApi } from './management.js';

it(`takes a queue's type from its arguments where the API lists none, as LavinMQ's does`, async () => {
  const queues = [
    { name: 'plain', arguments: {} },
    { name: 'events', arguments: { 'x-queue-type': 'stream' } },
    { name: 'typed', arguments: {}, type: 'quorum' },
  ];
  const api = { vhost: '/', pathOf: (path) => path, list: async (path) => (path === 'queues' ? queues : []) };

  const snapshot = await fetchSnapshot(api as ManagementApi);

  expect([...snapshot.queues.values()].map(({ type }) => type)).toEqual(['classic', 'stream', 'quorum']);
});
