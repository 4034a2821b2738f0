"""Reads one encoded value a line, in hex. Prints what Proton makes of it, and Proton's own encoding."""
import json
import sys

from proton import Data

for line in sys.stdin:
    data = Data()
    data.decode(bytes.fromhex(line))
    encoded = data.encode().hex()
    data.rewind()
    data.next()
    name = Data.type_names[data.type()]
    print(json.dumps({"type": name, "printed": repr(data.get_object()), "encoded": encoded}))
