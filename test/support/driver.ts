/** `TEST_DRIVER=amqp10` runs the module's tests over AMQP 1.0. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { amqp10 } from '../../libs/amqp10/index.js';

const { TEST_DRIVER = 'amqp091' } = process.env;
if (TEST_DRIVER !== 'amqp091' && TEST_DRIVER !== 'amqp10') throw new Error('TEST_DRIVER must be amqp091 or amqp10.');

export const OVER_AMQP10 = TEST_DRIVER === 'amqp10';

export const driver = OVER_AMQP10 ? amqp10() : amqp091();
