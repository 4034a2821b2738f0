import { Injectable } from '@nestjs/common';

/** Stands in for another company's API, which the demo takes down for a while. */
@Injectable()
export class FuelCardApi {
  isUp = true;
  /** The latest level reported, by truck. */
  readonly litres = new Map<string, number>();

  report(truck: string, litres: number): Promise<void> {
    if (!this.isUp) return Promise.reject(new Error('The fuel card API answered 503'));
    this.litres.set(truck, litres);
    return Promise.resolve();
  }
}
