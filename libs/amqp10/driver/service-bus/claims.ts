/** Claims-based security: a connection logs in anonymously, and then hands a token to the node `$cbs`. */
import { AmqpError } from '../../../core/errors.js';
import type { Connection } from '../../protocol/connection.js';
import { NodeClient } from './node-client.js';

const ACCEPTED = [200, 202];
const REFUSED = [400, 401, 403, 404];

export class Claims {
  #client: NodeClient | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly audiences: readonly string[],
  ) {}

  /** Rejects with `AUTH_FAILED` if the broker refuses the token for any audience. */
  async put(token: string): Promise<void> {
    const type = token.startsWith('SharedAccessSignature ') ? 'servicebus.windows.net:sastoken' : 'jwt';
    for (const name of this.audiences) {
      if (!this.#client?.open) this.#client = new NodeClient(this.connection, '$cbs');
      const { code, description } = await this.#client.request({ operation: 'put-token', type, name }, token);
      if (ACCEPTED.includes(code)) continue;
      const reason = `${code} ${token === '' ? description : description.replaceAll(token, '<token>')}`;
      const message = `The broker did not take the token for '${name}': ${reason}`;
      throw new AmqpError(REFUSED.includes(code) ? 'AUTH_FAILED' : 'CONNECT_FAILED', message);
    }
  }
}
