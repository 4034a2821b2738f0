import { AmqpDeadLetters, AmqpModule } from 'nestjs-amqp-kit';
import { startApp } from './nest-app.mjs';

export async function open({ url, queue, count }) {
  const app = await startApp({ imports: [AmqpModule.forRoot({ url })] });
  const deadLetters = app.get(AmqpDeadLetters);
  return {
    replay: (filter) => deadLetters.replay(queue, { filter }),
    list: async (filter) => (await deadLetters.list(queue, { filter, limit: count })).length,
    summary: async () => (await deadLetters.summary(queue)).reduce((sum, group) => sum + group.count, 0),
    close: () => app.close(),
  };
}
