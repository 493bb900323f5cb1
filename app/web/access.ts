// Who may talk to the web app. A page on any site can make a browser send requests to loopback.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isLoopback } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { type Environment, type Secret, secretFromEnvironment } from '../../model/secret.ts';
import { HttpError } from './route.ts';

export interface Access {
  readonly token: Secret | undefined;
  readonly hosts: readonly string[];
}

const shortestToken = 16;

export function accessOf({ token_env, hosts }: Config['web'], env: Environment): Access {
  const token = token_env === undefined ? undefined : secretFromEnvironment(env, token_env, 'web.token_env');
  if (token && token.reveal().trim().length < shortestToken) {
    throw new InputError(
      `the token in ${token_env} (web.token_env) is shorter than ${shortestToken} characters`,
      'Make one with: openssl rand -hex 16',
    );
  }
  return { token, hosts };
}

/** Throws unless the request may be answered. */
export function checkAccess({ token, hosts }: Access, headers: IncomingHttpHeaders): void {
  const host = /^[\w.:[\]-]+$/.test(headers.host ?? '') ? URL.parse(`http://${headers.host}`) : null;
  if (!host) throw new HttpError(400, 'the Host header is missing or malformed');

  // Against DNS rebinding, which would make another site's pages same-origin. With a token, any name will do unless
  // web.hosts lists some, since such a page cannot know the token.
  const isOurs = isLoopback(host.hostname.replace(/^\[|\]$/g, '')) || hosts.includes(host.hostname);
  if (!isOurs && (!token || hosts.length > 0)) {
    throw new HttpError(403, `the host ${host.hostname} is not allowed; to allow it, add it to web.hosts`);
  }

  if (headers.origin !== undefined) {
    const origin = URL.parse(headers.origin);
    // A reverse proxy may replace Host or drop its port, and leave Origin as the browser sent it.
    const isProxied = origin !== null && hosts.includes(origin.hostname);
    if (origin?.host !== host.host && !isProxied) throw new HttpError(403, 'requests from other origins are refused');
  }
  // Images and scripts on another site's page carry no Origin. A link from there is fine.
  const site = headers['sec-fetch-site'];
  if ((site === 'cross-site' || site === 'same-site') && headers['sec-fetch-dest'] !== 'document') {
    throw new HttpError(403, 'requests from other origins are refused');
  }

  if (token && !timingSafeEqual(digest(presentedToken(headers)), digest(token.reveal().trim()))) {
    throw new HttpError(401, 'send the token as a bearer token, or as the password with any user name', {
      'www-authenticate': 'Basic realm="firstflight", charset="UTF-8"',
    });
  }
}

function presentedToken({ authorization = '' }: IncomingHttpHeaders): string {
  const [, scheme = '', value = ''] = /^(\w+) +(.+)$/.exec(authorization) ?? [];
  if (scheme.toLowerCase() === 'bearer') return value;
  if (scheme.toLowerCase() !== 'basic') return '';
  const login = Buffer.from(value, 'base64').toString();
  return login.slice(login.indexOf(':') + 1);
}

function digest(value: string): Buffer {
  return createHash('sha256').update(value).digest();
}
