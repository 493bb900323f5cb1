// Tells that an edge runs for a data folder, even after that folder was deleted or moved with its sockets in it.
// The sign is a socket in Linux's abstract namespace, which has no file. Nothing is ever said over it.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, realpathSync } from 'node:fs';
import { connect, createServer } from 'node:net';

function nameOf(dataDir: string): string {
  const path = existsSync(dataDir) ? realpathSync(dataDir) : dataDir;
  return `\0firstflight-edge-${createHash('sha256').update(path).digest('hex').slice(0, 32)}`;
}

/** Gives the way to stop. Containers that share a network may have the same path, and then one sign does for all. */
export function showPresence(dataDir: string): () => void {
  const server = createServer((socket) => socket.destroy()).on('error', () => {});
  server.listen(nameOf(dataDir));
  return () => void server.close();
}

/** The kernel accepts for a process that is frozen, too. */
export async function isEdgePresent(dataDir: string): Promise<boolean> {
  const socket = connect(nameOf(dataDir));
  const isAccepted = await once(socket, 'connect').then(Boolean, () => false);
  socket.destroy();
  return isAccepted;
}
