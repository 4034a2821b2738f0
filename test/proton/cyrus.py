"""One SCRAM-SHA-256 exchange by Cyrus SASL's server. Each line in is a response, each line out a status and a challenge."""
import ctypes
import sys

sasl = ctypes.CDLL("libsasl2.so.2")
connection, out, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint()
assert sasl.sasl_server_init(None, b"listener") == 0
assert sasl.sasl_server_new(b"amqp", b"test", None, None, None, None, 0, ctypes.byref(connection)) == 0

for index, line in enumerate(sys.stdin):
    response = bytes.fromhex(line)
    exchange = (response, len(response), ctypes.byref(out), ctypes.byref(size))
    if index == 0:
        status = sasl.sasl_server_start(connection, b"SCRAM-SHA-256", *exchange)
    else:
        status = sasl.sasl_server_step(connection, *exchange)
    print(status, ctypes.string_at(out, size.value).hex() if status > 0 else "", flush=True)
