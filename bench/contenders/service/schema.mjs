import { z } from 'zod';

export const orderSchema = z.object({ id: z.int(), region: z.enum(['eu', 'us']), paid: z.boolean(), text: z.string() });
