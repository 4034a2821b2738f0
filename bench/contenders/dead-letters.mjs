import { AmqpDeadLetters, AmqpModule } from 'nestjs-amqp-kit';
import { startApp } from './nest-app.mjs';

export async function open({ url, queue, count }) {
  const app = await startApp({ imports: [AmqpModule.forRoot({ url })] });
  const deadLetters = app.get(AmqpDeadLetters);
  return {
    replay: (options) => deadLetters.replay(queue, options),
    list: async (options) => (await deadLetters.list(queue, { ...options, limit: count })).length,
    summary: async (options) => (await deadLetters.summary(queue, options)).reduce((sum, group) => sum + group.count, 0),
    close: () => app.close(),
  };
}
