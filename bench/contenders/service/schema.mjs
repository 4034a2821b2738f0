import { z } from 'zod';

/** It fills in `parsed`, by which a handler sees that it has run. */
export const orderSchema = z.object({
  id: z.int(),
  region: z.enum(['eu', 'us']),
  paid: z.boolean(),
  text: z.string(),
  parsed: z.boolean().default(true),
});
