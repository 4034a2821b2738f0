import { amqp091 } from '../../../libs/amqp091/driver/index.js';

/** What every app in the suite speaks, in this process and in its children. */
export const driver = amqp091();
