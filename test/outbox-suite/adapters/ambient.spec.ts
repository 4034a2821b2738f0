import { ClsPluginTransactional, TransactionHost } from '@nestjs-cls/transactional';
import { ClsModule } from 'nestjs-cls';
import { AmqpOutbox, AmqpOutboxModule, typeorm } from 'nestjs-amqp-kit/outbox';
import { AmqpTestingModule, InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { DataSource } from 'typeorm';
import { startApp } from '../../support/app.js';
import { databaseUrl, describeDatabase, uniqueSchema } from '../../support/database.js';

describeDatabase('an ambient transaction of @nestjs-cls/transactional', () => {
  let source: DataSource;
  beforeAll(async () => void (source = await new DataSource({ type: 'postgres', url: databaseUrl }).initialize()));
  afterAll(() => source.destroy());

  it('takes the messages that are published in it, and there is none outside', async () => {
    const providers = [{ provide: DataSource, useFactory: () => source }];
    const database = { module: class Database {}, providers, exports: [DataSource] };
    const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
    const imports = [
      ClsModule.forRoot({ global: true, plugins: [new ClsPluginTransactional({ imports: [database], adapter })] }),
      AmqpTestingModule.forRoot(),
      AmqpOutboxModule.forRootAsync({
        inject: [TransactionHost],
        useFactory: (host: TransactionHost) => ({
          database: typeorm(source),
          schema: uniqueSchema(),
          ambient: () => host.tx,
        }),
      }),
    ];
    const { app } = await startApp({ topology: { queues: [{ name: 'out' }] } }, { imports });
    const [outbox, host] = [app.get(AmqpOutbox), app.get(TransactionHost)];

    await expect(outbox.sendToQueue('out', 'outside')).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
    const undone = host.withTransaction(() =>
      outbox.sendToQueue('out', 'undone').then(() => Promise.reject(new Error('undo'))),
    );
    await Promise.all([
      expect(undone).rejects.toThrow('undo'),
      host.withTransaction(() => outbox.sendToQueue('out', 'kept')),
    ]);
    await outbox.flush();
    expect(app.get(InMemoryBroker).queue('out').messages).toMatchObject([{ payload: 'kept' }]);
  });
});
