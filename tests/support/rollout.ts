import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';

/** A webhook receiver on loopback. It answers with `status`, and keeps only the messages that it accepts. */
export async function startWebhook() {
  const hook = { url: '', status: 200, messages: [] as any[], headers: {} as any, stop: () => void server.close() };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    if (hook.status === 200) hook.messages.push(body);
    hook.headers = request.headers;
    response.writeHead(hook.status, { connection: 'close' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  hook.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/services/secret-path`;
  return hook;
}
