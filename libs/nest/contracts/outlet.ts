import type { Outlet, PublishRequest } from '../../runtime/index.js';
import { exchangeOf, isContract } from '../contract.js';
import type { Gate } from './gate.js';

type Item = (PublishRequest & { contract?: unknown }) | null | undefined;

/** Sends the items of a `publishAll`, each by its contract if it names one. */
export function outletOf(gate: Gate): Outlet {
  return {
    get closed() {
      return gate.closed;
    },
    send(item: Item, listener) {
      if (item?.contract !== undefined)
        return gate.publishContract(item.contract, item.payload, item.options, listener);
      gate.publish(item?.exchange as string, item?.routingKey as string, item?.payload, item?.options, listener);
    },
    describe(item) {
      const contract = (item as Item)?.contract;
      return isContract(contract) ? { ...item, exchange: exchangeOf(contract), routingKey: contract.routingKey } : item;
    },
  };
}
