/** Opens a ws:// URL, and prints how far that came. `ws` is optional, in a bundle too. */
const { once } = require('node:events');
const { createServer } = require('node:http');
const { connect } = require('nestjs-amqp-kit/client');

async function main() {
  const server = createServer((_request, response) => response.writeHead(418).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await connect(`ws://127.0.0.1:${server.address().port}`).catch((error) => console.log(error.code, error.message));
  server.close();
}

main();
