import { defineMessage } from 'nestjs-amqp-kit';
import { z } from 'zod';

/** The compiler holds the publisher and the handler to this, and both ends validate at run time. */
export const RepairOrder = defineMessage({
  exchange: 'fleet.workshop',
  routingKey: 'truck.{id}.repair',
  schema: z.object({ part: z.string().min(1), quantity: z.int().positive().default(1) }),
});
