/** `nestjs-amqp-kit/console`: a web page for watching queues and working on parked messages. */
export { AmqpConsoleModule, type AmqpConsoleOptions } from './module.js';
