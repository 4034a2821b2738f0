import { namedBroker } from './broker-target.js';

describe('the broker of a command that loads no module', () => {
  afterEach(() => jest.restoreAllMocks());

  it('is that of --url, or else that of AMQP_URL', () => {
    jest.replaceProperty(process, 'env', { AMQP_URL: 'amqp://localhost/variable' });
    expect(namedBroker({ url: 'amqp://localhost/option' }).connectOptions.endpoint.vhost).toBe('option');
    expect(namedBroker({}).connectOptions.endpoint.vhost).toBe('variable');

    jest.replaceProperty(process, 'env', {});
    expect(() => namedBroker({})).toThrow('Name the broker with --url or AMQP_URL');
  });
});
