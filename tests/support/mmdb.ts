// Writes a small MaxMind DB file, by the format's specification: an IPv6 tree with 32-bit records.
import ipaddr from 'ipaddr.js';

function encode(value: unknown): Buffer {
  const head = (type: number, size: number) =>
    Buffer.from(size < 29 ? [(type << 5) | size] : [(type << 5) | 29, size - 29]);
  if (typeof value === 'string') return Buffer.concat([head(2, Buffer.byteLength(value)), Buffer.from(value)]);
  if (typeof value === 'number') return Buffer.concat([head(6, 4), word(value)]);
  const entries = Object.entries(value);
  return Buffer.concat([head(7, entries.length), ...entries.flat().map(encode)]);
}

const word = (value: number) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');

function bitsOf(network: string) {
  const [address, length] = ipaddr.parseCIDR(network);
  const bits = address.toByteArray().map((byte) => byte.toString(2).padStart(8, '0'));
  return (address.kind() === 'ipv4' ? '0'.repeat(96) : '') + bits.join('').slice(0, length);
}

/** The networks may not overlap. As in vendors' files, IPv4 shows again at its mapped and 6to4 addresses. */
export function mmdbOf(records: Record<string, object>) {
  const nodes: ({ node: number } | { data: number } | undefined)[][] = [[]];
  const data: Buffer[] = [];
  /** The node above the last bit, made if need be. */
  const parentOf = (bits: string) =>
    [...bits.slice(0, -1)].reduce((node, bit) => nodes[(node[bit] ??= { node: nodes.push([]) - 1 }).node], nodes[0]);
  for (const [network, record] of Object.entries(records)) {
    const bits = bitsOf(network);
    parentOf(bits)[bits.at(-1)] = { data: Buffer.concat(data).length };
    data.push(encode(record));
  }
  const ipv4 = parentOf('0'.repeat(96))[0];
  for (const bits of ['::ffff:0:0/96', '2002::/16'].map(bitsOf)) parentOf(bits)[bits.at(-1)] = ipv4;
  const count = nodes.length;
  const pointer = (child) => word(!child ? count : 'node' in child ? child.node : count + 16 + child.data);
  return Buffer.concat([
    ...nodes.flatMap(([left, right]) => [pointer(left), pointer(right)]),
    Buffer.alloc(16),
    ...data,
    Buffer.from('\xab\xcd\xefMaxMind.com', 'latin1'),
    encode({ node_count: count, record_size: 32, ip_version: 6, binary_format_major_version: 2, build_epoch: 1 }),
  ]);
}
