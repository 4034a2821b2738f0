"""pika, used as RabbitMQ's tutorials use it."""
import datetime
import decimal
import json

import pika

from peer import URL, serve

connection = pika.BlockingConnection(pika.URLParameters(URL))
channel = connection.channel()
channel.confirm_delivery()

HEADERS = {
    "text": "grüße 🚚",
    "large": 2**62,
    "negative": -5,
    "price": decimal.Decimal("12.34"),
    "at": datetime.datetime(2030, 1, 2, 3, 4, 5, tzinfo=datetime.timezone.utc),
    "bytes": b"\xff\x00",
    "nothing": None,
    "nested": {"list": [1, "a", True]},
}


def next_of(queue):
    method, properties, body = next(channel.consume(queue, inactivity_timeout=30))
    channel.basic_ack(method.delivery_tag)
    channel.cancel()
    return properties, body


def send(queue, body, with_headers=False, **properties):
    channel.queue_declare(queue, durable=True)
    headers = HEADERS if with_headers else None
    channel.basic_publish("", queue, body, pika.BasicProperties(headers=headers, **properties))


def take(queue):
    properties, body = next_of(queue)
    headers = properties.headers or {}
    return {
        **{name: getattr(properties, name) for name in ("content_type", "delivery_mode", "message_id", "timestamp")},
        "payload": json.loads(body),
        "headers": {name: repr(value) for name, value in headers.items()},
    }


def call(queue, body):
    replies = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_publish("", queue, body, pika.BasicProperties(reply_to=replies, correlation_id="c-1"))
    properties, reply = next_of(replies)
    return [properties.correlation_id, reply.decode(), properties.headers]


def answer(queue):
    request, body = next_of(queue)
    reply = pika.BasicProperties(correlation_id=request.correlation_id)
    channel.basic_publish("", request.reply_to, str(2 * int(body)), reply)


serve(send, take, call, answer)
