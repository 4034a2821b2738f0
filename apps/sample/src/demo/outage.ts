import { Injectable, Logger } from '@nestjs/common';
import { AmqpConnection } from 'nestjs-amqp-kit';
import { FuelCardApi } from '../fuel-cards/fuel-card-api.js';

const STARTS_AT_MS = 4_000;
const LASTS_MS = 2_500;

/** Takes the fuel card API down for a while, to show a breaker opening and closing. */
@Injectable()
export class Outage {
  private readonly logger = new Logger(Outage.name);
  /** Fuel billing's events. */
  readonly counts = { breakerOpened: 0, breakerClosed: 0, parked: 0 };

  constructor(
    private readonly api: FuelCardApi,
    private readonly connection: AmqpConnection,
  ) {}

  get survived(): boolean {
    const { breakerOpened, breakerClosed, parked } = this.counts;
    return breakerOpened > 0 && breakerClosed === breakerOpened && parked === 0;
  }

  schedule() {
    this.connection.events$.subscribe(({ type, subscription }) => {
      if (subscription !== 'FuelBillingService.bill') return;
      if (type === 'breakerOpened' || type === 'breakerClosed' || type === 'parked') this.counts[type]++;
    });
    setTimeout(() => {
      this.logger.log('Taking the fuel card API down. A breaker will open, and close once the API is back.');
      this.api.isUp = false;
      setTimeout(() => (this.api.isUp = true), LASTS_MS).unref();
    }, STARTS_AT_MS).unref();
  }
}
