import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService } from '@nestjs/terminus';
import { AmqpHealthIndicator } from 'nestjs-amqp-kit';

@Controller('health')
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly amqp: AmqpHealthIndicator,
  ) {}

  /** Readiness: down while a connection is lost or blocked, or a subscription isn't consuming. */
  @Get()
  @HealthCheck()
  ready() {
    return this.health.check([() => this.amqp.check('amqp')]);
  }

  /** Liveness: down only for what a restart could cure. */
  @Get('live')
  @HealthCheck()
  live() {
    return this.health.check([() => this.amqp.live('amqp')]);
  }
}
