/** The least that a lane can cost: a socket that does only the necessary work, with no checks, deadlines or recovery. */
export async function open(job, onMessage) {
  const layer = job.url.startsWith('rabbitmq-stream:') ? 'stream' : job.json ? 'nest' : 'client';
  return (await import(`./${layer}.mjs`)).open(job, onMessage);
}
