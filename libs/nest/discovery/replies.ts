import { plainFormat, type HandlerSource, type Runtime } from '../../runtime/index.js';
import { disclose } from '../exceptions.js';

const REPLY_FORMAT = plainFormat(disclose);

/** The same handler, whose result or error goes back to its caller. */
export function answering<Source extends HandlerSource>(source: Source, { rpcServer }: Runtime): Source {
  return { ...source, openReply: (request) => rpcServer.openReply(source.name, request, REPLY_FORMAT) };
}
