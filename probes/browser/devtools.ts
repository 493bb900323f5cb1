// What the probes need of Chromium's DevTools protocol beyond Puppeteer.
import type { ChildProcess } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import type { CDPSession, ConnectionTransport, Protocol, Target } from 'puppeteer-core';
import { PipeTransport } from 'puppeteer-core/internal/node/PipeTransport.js';
import type { Engine } from './engine.ts';

/**
 * Delays the command that starts a new tab until the tab has listed its page, by which time `watchFromStart` has
 * subscribed to the page's requests. Puppeteer would start the tab before it has even attached to that page.
 */
class HeldStarts {
  /** By session: the id of the command that lists its page, and the command that starts it. */
  readonly #tabs = new Map<string, { listing?: number; start?: string }>();
  readonly #write: (message: string) => void;

  constructor(write: (message: string) => void) {
    this.#write = write;
  }

  holds(command: string): boolean {
    if (this.#tabs.size === 0) return false;
    const { id, method, sessionId } = JSON.parse(command) as { id: number; method: string; sessionId: string };
    const tab = this.#tabs.get(sessionId);
    if (tab && method === 'Target.setAutoAttach') tab.listing = id;
    if (tab?.listing === undefined || method !== 'Runtime.runIfWaitingForDebugger') return false;
    tab.start = command;
    return true;
  }

  onMessage(message: string): void {
    if (message.startsWith('{"method":"Target.attachedToTarget"')) {
      const { sessionId, targetInfo, waitingForDebugger } = (
        JSON.parse(message) as { params: Protocol.Target.AttachedToTargetEvent }
      ).params;
      if (targetInfo.type === 'tab' && waitingForDebugger) this.#tabs.set(sessionId, {});
    }
    for (const [session, { listing, start }] of this.#tabs) {
      if (!message.startsWith(`{"id":${listing},`)) continue;
      this.#tabs.delete(session);
      if (start) this.#write(start);
    }
  }
}

/** The DevTools protocol on the browser's descriptors 3 and 4. */
export function pipeTransport(child: ChildProcess): ConnectionTransport {
  const [input, output] = [child.stdio[3] as Writable, child.stdio[4] as Readable];
  const pipe = new PipeTransport(input, output, () => undefined);
  const starts = new HeldStarts((message) => pipe.send(message));
  const transport: ConnectionTransport = {
    send(message) {
      if (!starts.holds(message)) pipe.send(message);
    },
    close: () => input.end(),
  };
  pipe.onmessage = (message) => {
    starts.onMessage(message);
    transport.onmessage?.(message);
  };
  pipe.onclose = () => transport.onclose?.();
  return transport;
}

/**
 * A target filter that attaches to each page at once. Puppeteer would wait for a pop-up's first document, and miss its
 * request.
 */
export function watchFromStart(target: Target): boolean {
  if (target.type() === 'page') target.page().catch(() => {});
  return true;
}

/** Tells whether a WebSocket may be a stream of an HTTP/2 connection. One that got status 101 has its own. */
export function watchWebSockets(browserSession: CDPSession): () => boolean {
  const open = new Map<string, CDPSession>();
  browserSession.connection()!.on('sessionattached', (attached) => {
    const session = attached as CDPSession;
    session.on('Network.webSocketCreated', ({ requestId }) => open.set(requestId, session));
    session.on('Network.webSocketClosed', ({ requestId }) => open.delete(requestId));
    session.on('Network.webSocketHandshakeResponseReceived', ({ requestId, response }) => {
      if (response.status === 101) open.delete(requestId);
    });
    session.on('Runtime.executionContextsCleared', () => {
      for (const [id, owner] of open) if (owner === session) open.delete(id);
    });
  });
  return () => {
    for (const [id, session] of open) if (session.detached) open.delete(id);
    return open.size > 0;
  };
}

/** Adds headers by intercepting requests in the browser's own session. A page's session misses a service worker's. */
export function headerSetter(session: CDPSession): Engine['setHeaders'] {
  let added: Readonly<Record<string, string>> = {};
  session.on('Fetch.requestPaused', ({ requestId, request }) => {
    const own = Object.entries(request.headers).filter(([name]) => !Object.hasOwn(added, name.toLowerCase()));
    const headers = [...own, ...Object.entries(added)].map(([name, value]) => ({ name, value }));
    // The page may have dropped the request meanwhile.
    session.send('Fetch.continueRequest', { requestId, headers }).catch(() => {});
  });
  return async (origin, headers) => {
    const hadAny = Object.keys(added).length > 0;
    added = headers;
    if (Object.keys(headers).length > 0)
      await session.send('Fetch.enable', { patterns: [{ urlPattern: `${origin}/*` }] });
    else if (hadAny) await session.send('Fetch.disable');
  };
}
