/** Preloaded into the command: breaks or ages it at an exact point of its work, or reports the most memory that it held. */
const { Socket } = process.getBuiltinModule('node:net');
const { afterWrites, signal, skipMs, memory } = JSON.parse(process.env.PROBE);
const WRITES_PER_SAMPLE = 10;

let writes = 0;
let mostBytes = 0;

function sampleMemory() {
  // The second collection waits for the buffers that the first one found dead.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  mostBytes = Math.max(mostBytes, heapUsed + external);
}

function skipTime() {
  const now = performance.now.bind(performance);
  performance.now = () => now() + skipMs;
}

function onWriteToBroker(socket) {
  writes++;
  if (memory && writes % WRITES_PER_SAMPLE === 0) sampleMemory();
  if (writes !== afterWrites) return;
  if (signal) process.kill(process.pid, signal);
  else if (skipMs) skipTime();
  else socket.destroy();
}

const { write } = Socket.prototype;
Socket.prototype.write = function (...args) {
  if (this.remotePort !== undefined) onWriteToBroker(this);
  return write.apply(this, args);
};

if (memory) process.on('exit', () => mostBytes > 0 && process.stderr.write(`held ${mostBytes} bytes\n`));
