// The witnesses that the edge's tests and benchmarks check it against.
import { debianTool } from './debian.ts';

export const gnutls = debianTool('gnutls-cli', ['gnutls-bin']);
export const python = debianTool('python3', ['python3']);
export const tcpdump = debianTool('tcpdump', ['tcpdump']);
