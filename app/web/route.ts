import type { IncomingHttpHeaders } from 'node:http';
import type { Config } from '../../model/config/index.ts';
import type { Layout } from '../../model/layout.ts';
import type { Environment } from '../../model/secret.ts';
import type { Store } from '../../model/store.ts';

/** What every route shares. There is one for the life of the process. */
export interface Web {
  readonly config: Config;
  readonly layout: Layout;
  readonly env: Environment;
  /** Read-only, and limited to the public views. */
  readonly reader: Store;
  /** For firstflight's own statements only. */
  readonly admin: Store;
}

export interface WebRequest {
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  /** Aborts when the client leaves. */
  readonly signal: AbortSignal;
  /** The body. One over 256 KiB is refused. */
  text(): Promise<string>;
}

export interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string | Uint8Array | AsyncIterable<string | Uint8Array>;
  readonly headers?: Readonly<Record<string, string>>;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  /** An exact path, or a prefix followed by `*`. */
  readonly path: string;
  /** Answers without the Host, Origin and token checks. */
  readonly open?: boolean;
  /** An InputError becomes a 400, an HttpError its status, any other UserError a 503. */
  handle(request: WebRequest, web: Web): Reply | Promise<Reply>;
}

export class HttpError extends Error {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;

  constructor(status: number, message: string, headers: Record<string, string> = {}) {
    super(message);
    this.status = status;
    this.headers = headers;
  }
}

export function json(value: unknown, status = 200): Reply {
  return { status, type: 'application/json', body: `${JSON.stringify(value)}\n` };
}

export function text(body: string, status = 200): Reply {
  return { status, type: 'text/plain; charset=utf-8', body };
}
