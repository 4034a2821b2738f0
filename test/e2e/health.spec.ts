import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import { AmqpConnection, AmqpHealthIndicator, AmqpModule } from 'nestjs-amqp-kit';
import { closedAfterTest, recordingLogger } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { jobsProvider } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

@Controller('health')
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly amqp: AmqpHealthIndicator,
  ) {}

  @Get('ready')
  @HealthCheck()
  ready() {
    return this.health.check([() => this.amqp.check('amqp')]);
  }

  @Get('live')
  @HealthCheck()
  live() {
    return this.health.check([() => this.amqp.live('amqp')]);
  }
}

describeBroker('health, under Terminus', () => {
  const witness = useWitness();
  const proxy = useProxy();

  async function serve(options = {}) {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(queue);
    const module = await Test.createTestingModule({
      imports: [TerminusModule, AmqpModule.forRoot({ url: proxy().url, ...options })],
      controllers: [HealthController],
      providers: [jobsProvider({ queue, retry: false, deadLetter: false })],
    })
      .setLogger(recordingLogger().logger)
      .compile();
    const app = closedAfterTest(module.createNestApplication());
    await app.listen(0, '127.0.0.1');
    const probe = async (path: string) => {
      const response = await fetch(`${await app.getUrl()}/health/${path}`);
      return { http: response.status, ...(await response.json()).details.amqp };
    };
    const answers = (http: number) =>
      until(() => probe('ready').then((answer) => answer.http === http && answer), `readiness to be ${http}`);
    return { queue, probe, answers, connection: app.get(AmqpConnection) };
  }

  it('is up without opening anything, also while a subscription is paused', async () => {
    const { probe, connection } = await serve({ heartbeatSeconds: 0, topology: { repairIntervalMs: 0 } });
    await connection.subscription('Jobs.run').pause();
    proxy().silence();

    for (let round = 0; round < 3; round++)
      expect(await probe('ready')).toEqual({ http: 200, status: 'up', connections: { default: 'ready' } });

    expect(proxy().connections).toHaveLength(2);
    proxy().cut();
  });

  it('is not ready during an outage, says why, and stays alive', async () => {
    const { probe, answers } = await serve();

    proxy().refuse();
    proxy().cut();

    expect(await answers(503)).toMatchObject({
      status: 'down',
      message: expect.stringMatching(/connection is lost: .+/),
    });
    expect((await probe('live')).http).toBe(200);
    proxy().accept();
    await answers(200);
  });

  it('is not ready while a queue is gone, and names its handler', async () => {
    const { queue, answers } = await serve({ topology: { mode: 'check' } });

    await witness.channel.deleteQueue(queue);

    expect((await answers(503)).message).toMatch(new RegExp(`Jobs.run is not consuming.*${queue}`));
    await witness.channel.assertQueue(queue);
    await answers(200);
  });
});
