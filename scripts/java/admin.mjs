/** Sets up and inspects an embedded broker by its `adminUrl`, past AMQP and the code under test. See Admin.java. */
export function adminOf(url) {
  async function call(...request) {
    const response = await fetch(url, {
      method: 'POST',
      body: request.join('\n'),
      signal: AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(`${request.join(' ')} failed: ${await response.text()}`);
    return response.json();
  }
  return {
    createQueue: (name, { deadLetters = '', maxLength = 0 } = {}) => call('createQueue', name, deadLetters, maxLength),
    forward: (topic, queue) => call('forward', topic, queue),
    deleteQueue: (name) => call('deleteQueue', name),
    /** `messages` includes those that consumers hold. */
    async findQueue(name) {
      const counts = await call('count', name);
      return counts ? { messages: counts[0], consumers: counts[1] } : undefined;
    },
  };
}
