/** What RPC adds to plain AMQP (`reply-to`, `correlation-id`, a bare body). Part of the stored format, version 1. */
export const RPC_HEADER = {
  /** On a failed reply: the error in one line. The body holds its content as JSON. */
  error: 'amqp-kit-rpc-error',
  /** On a request whose caller wants every value of the result. */
  stream: 'amqp-kit-rpc-stream',
  /** On the empty message that ends a stream: how many replies came before it. */
  end: 'amqp-kit-rpc-end',
} as const;
