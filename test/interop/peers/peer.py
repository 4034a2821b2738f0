"""The other end of peer.ts."""
import json
import os
import sys
import threading
import traceback

URL = os.environ["BROKER_URL"]

# Celery's worker takes sys.stdout over.
_output = os.fdopen(os.dup(1), "w")
_printing = threading.Lock()
os.dup2(2, 1)


def _print(value):
    with _printing:
        print(json.dumps(value), file=_output, flush=True)


def emit(event):
    _print({"event": event})


def serve(*commands):
    by_name = {command.__name__: command for command in commands}
    for line in sys.stdin:
        args = json.loads(line)
        try:
            _print({"result": by_name[args.pop("command")](**args)})
        except Exception:
            _print({"error": traceback.format_exc()})
    os._exit(0)
