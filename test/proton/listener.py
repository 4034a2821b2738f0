"""A broker of plain queues on Proton. Its argument is the port."""
import collections
import os
import sys
import threading

from proton.handlers import MessagingHandler
from proton.reactor import Container


class Listener(MessagingHandler):
    def __init__(self):
        super().__init__()
        self.queues = collections.defaultdict(collections.deque)
        self.consumers = []

    def on_start(self, event):
        event.container.listen(f"127.0.0.1:{sys.argv[1]}")
        print("listening", flush=True)

    def on_connection_bound(self, event):
        event.transport.max_frame_size = 4096
        event.transport.idle_timeout = 10

    def on_link_opening(self, event):
        link = event.link
        if link.is_receiver:
            link.target.address = link.remote_target.address
        else:
            link.source.address = link.remote_source.address or f"temporary-{link.name}"
            self.consumers.append(link)

    def on_link_closing(self, event):
        self.consumers = [link for link in self.consumers if link != event.link]

    def on_message(self, event):
        self.queues[event.link.target.address].append(event.message)
        self.on_sendable(event)

    def on_sendable(self, event):
        for link in self.consumers:
            queue = self.queues[link.source.address]
            while queue and link.credit:
                link.send(queue.popleft())

    def on_rejected(self, event):
        print("rejected", flush=True)


def end_with_parent():
    sys.stdin.read()
    os._exit(0)


threading.Thread(target=end_with_parent, daemon=True).start()
Container(Listener()).run()
