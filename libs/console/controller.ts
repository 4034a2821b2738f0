/** Mounts the console as an ordinary controller, so that guards, middleware and the global prefix apply to it. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Controller, Get, Inject, Post, Req, Res, SetMetadata, UseGuards, VERSION_NEUTRAL } from '@nestjs/common';
import type { CanActivate, Type } from '@nestjs/common';
import { propertyOf } from '../core/errors.js';
import { WebConsole } from './console.js';
import { send, type ConsoleResponse } from './http/messages.js';

/** What Express's and Fastify's have in common. Fastify's wrap Node's own, as `raw`. */
interface PlatformRequest {
  readonly raw?: IncomingMessage;
  readonly params: { readonly endpoint: string };
  readonly body?: unknown;
  readonly ip?: string;
  readonly user?: unknown;
}

interface PlatformResponse {
  readonly raw?: ServerResponse;
  status(code: number): unknown;
  header(name: string, value: string): unknown;
  send(body: unknown): unknown;
}

const USER_FIELDS = ['username', 'email', 'name', 'sub', 'id'];

export function controllerAt(path: string, guards: readonly (CanActivate | Type<CanActivate>)[]): Type {
  // It writes its own responses and takes no parameter through a pipe, so an app's global enhancers can't reshape them.
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards)
  @SetMetadata('swagger/apiExcludeController', [true])
  class AmqpConsoleController {
    constructor(@Inject(WebConsole) private readonly console: WebConsole) {}

    @Get()
    page(@Res() response: PlatformResponse): Promise<void> {
      return reply(response, this.console.page());
    }

    @Get('api/:endpoint')
    async get(@Req() request: PlatformRequest, @Res() response: PlatformResponse): Promise<void> {
      const { raw = request as unknown as IncomingMessage, params, body } = request;
      await reply(response, await this.console.answer(params.endpoint, { raw, body, user: userOf(request) }));
    }

    @Post('api/:endpoint')
    post(@Req() request: PlatformRequest, @Res() response: PlatformResponse): Promise<void> {
      return this.get(request, response);
    }
  }
  return AmqpConsoleController;
}

async function reply(response: PlatformResponse, { status, headers, body }: ConsoleResponse): Promise<void> {
  response.status(status);
  for (const [name, value] of Object.entries(headers)) response.header(name, value);
  // Fastify takes a stream itself, and its reply resolves when it has been sent.
  await (response.raw ? response.send(body) : send(response as unknown as ServerResponse, body));
}

/** Passport and most guards leave the user on the request. */
function userOf({ user, ip = 'an unknown address' }: PlatformRequest): string {
  const candidates = [user, ...USER_FIELDS.map((field) => propertyOf(user, field))];
  const name = candidates.find((one) => typeof one === 'string' || typeof one === 'number');
  return name === undefined ? ip : `${String(name).slice(0, 100)} at ${ip}`;
}
