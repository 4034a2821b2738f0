/** The bare client with what makes a Nest layer: JSON, an Observable for each send, and Nest's context around a handler. */
import { Injectable } from '@nestjs/common';
import { ExternalContextCreator } from '@nestjs/core';
import { Observable } from 'rxjs';
import { keysOf } from '../../messages.mjs';
import { classWith, startApp } from '../nest-app.mjs';
import { BareChannel, headOf, short } from './channel.mjs';
import { openPublisher } from './client.mjs';

const [CORRELATION_ID, REPLY_TO] = [0x0400, 0x0200];
const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

export function open(job, onMessage) {
  if (job.serve) return openRpc(job);
  return onMessage ? openConsumer(job, onMessage) : openJsonPublisher(job);
}

async function openJsonPublisher(job) {
  const { send, close } = await openPublisher(job);
  return {
    confirm: (_key, payload, complete, error) =>
      new Observable((subscriber) => send(JSON.stringify(payload), () => subscriber.complete())).subscribe({
        complete,
        error,
      }),
    close,
  };
}

/** `method` as Nest calls a provider's method, which gives a promise. */
async function inNestContext(method) {
  const provider = classWith(Injectable(), [{ method, decorator() {} }]);
  const app = await startApp({ providers: [provider] });
  return app.get(ExternalContextCreator).create(app.get(provider), method, 'handle0');
}

const jsonOf = (input, start, end) => JSON.parse(input.utf8Slice(start, end));

async function openConsumer(job, onMessage) {
  const handle = await inNestContext((payload) => onMessage(payload));
  const channel = await BareChannel.open(job.url);
  const ack = () => channel.ack();
  channel.onBody = (input, start, end) => handle(jsonOf(input, start, end)).then(ack);
  await channel.consume(job.queue, job);
  return channel;
}

/** A request's correlation id is four bytes, and is the first of its properties. */
async function openRpc(job) {
  const [server, client] = [await openServer(job), await BareChannel.open(job.url)];
  const head = headOf(
    ...[job.exchange, keysOf(job)[0], job.bodyBytes],
    ...[CORRELATION_ID | REPLY_TO, short('0000'), short(DIRECT_REPLY_TO)],
  );
  const idAt = head.indexOf(short('0000')) + 1;
  const waiting = new Map();
  let [sent, answered] = [0, 0];
  client.onHeader = (input, start) => (answered = input.readInt32BE(start + 3));
  client.onBody = (input, start, end) => {
    const subscriber = waiting.get(answered);
    waiting.delete(answered);
    subscriber.next(jsonOf(input, start, end));
    subscriber.complete();
  };
  await client.consume(DIRECT_REPLY_TO, { noAck: true });
  const send = (payload, subscriber) => {
    const at = client.publish(head, JSON.stringify(payload));
    client.output.writeInt32BE(++sent, at + idAt);
    waiting.set(sent, subscriber);
  };
  return {
    request: (_key, payload, next, error) =>
      new Observable((subscriber) => send(payload, subscriber)).subscribe({ next, error }),
    close: () => Promise.all([server.close(), client.close()]),
  };
}

/** It has one caller, so all of its replies go to one address. */
async function openServer(job) {
  const handle = await inNestContext((payload) => payload);
  const channel = await BareChannel.open(job.url);
  let head, idAt, asked;
  channel.onHeader = (input, start, end) => {
    asked = input.readInt32BE(start + 3);
    head ??= headOf('', input.latin1Slice(start + 8, end), job.bodyBytes, CORRELATION_ID, short('0000'));
    idAt ??= head.lastIndexOf(short('0000')) + 1;
  };
  channel.onBody = (input, start, end) => {
    const id = asked;
    void handle(jsonOf(input, start, end)).then((result) => {
      const at = channel.publish(head, JSON.stringify(result));
      channel.output.writeInt32BE(id, at + idAt);
      channel.ack();
    });
  };
  await channel.consume(job.queue, job);
  return channel;
}
