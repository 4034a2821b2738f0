"""Celery, as a caller and as a worker, and the kombu underneath it."""
import datetime
import threading

import kombu
from celery import Celery

from peer import URL, emit, serve

app = Celery(broker=URL, backend="rpc://")
app.conf.update(worker_enable_remote_control=False)
# The worker has a thread of its own here, where it would otherwise find an app with no backend.
app.set_default()

PAYLOADS = {
    "json": {"id": "grüße 🚚"},
    "dated": {"at": datetime.datetime(2030, 1, 2, 3, 4, 5)},
    "text": "grüße 🚚",
    "bytes": b"\xff\x00",
}


@app.task(name="billing.charge")
def charge(order, currency="EUR"):
    if order["cents"] < 0:
        raise ValueError("no such price")
    emit([order, currency])
    return 2 * order["cents"]


def work(queue):
    worker = app.WorkController(queues=[queue], pool_cls="solo", without_heartbeat=True, without_mingle=True, without_gossip=True)
    threading.Thread(target=worker.start, daemon=True).start()


def delay(queue, wait=False, **options):
    result = app.send_task("mail.send", args=["ada"], kwargs={"urgent": True}, queue=queue, **options)
    return result.get(timeout=30) if wait else result.id


def send(queue, payload, **options):
    with kombu.Connection(URL, transport_options={"confirm_publish": True}) as connection:
        connection.Producer().publish(PAYLOADS[payload], routing_key=queue, **options)


def take(queue):
    with kombu.Connection(URL) as connection, connection.SimpleQueue(kombu.Queue(queue, no_declare=True)) as messages:
        message = messages.get(timeout=30)
        message.ack()
        return repr(message.payload)


serve(work, delay, send, take)
