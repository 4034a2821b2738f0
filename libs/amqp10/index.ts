export { JMS_MAP_MESSAGE } from './codec/jms.js';
export { amqp10 } from './driver/driver.js';
export type { Amqp10Address, Amqp10Node, Amqp10Options, Amqp10Source } from './driver/options.js';
