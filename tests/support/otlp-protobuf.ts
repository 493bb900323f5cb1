// Just enough of protobuf to read the log records or spans in an OTLP request.

function fields(bytes: Buffer): Record<number, any[]> {
  const found = {};
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (bytes[at++] < 128) return value;
    }
  };
  const take = (length: number) => bytes.subarray(at, (at += length));
  while (at < bytes.length) {
    const tag = varint();
    const read = { 0: varint, 1: () => take(8), 2: () => take(varint()), 5: () => take(4) }[tag & 7];
    (found[tag >> 3] ??= []).push(read());
  }
  return found;
}

const below = (messages: Buffer[], field: number) => messages.flatMap((message) => fields(message)[field] ?? []);

/** Each record's attributes, and its `time` in nanoseconds. */
export function decodeLogs(request: Buffer) {
  return below(below(below([request], 1), 2), 2).map((record) => {
    const attributes = below([record], 6).map((pair) => {
      const { 1: text, 2: flag, 3: integer } = fields(fields(pair)[2][0]);
      return [String(fields(pair)[1][0]), text ? String(text[0]) : flag ? flag[0] === 1 : integer?.[0]];
    });
    return { time: String(fields(record)[1]?.[0].readBigUInt64LE()), ...Object.fromEntries(attributes) };
  });
}

/** Each span, with its times in microseconds. */
export function decodeSpans(request: Buffer) {
  return below(below(below([request], 1), 2), 2).map((bytes) => {
    const span = fields(bytes);
    const [trace, id, parent] = [1, 2, 4].map((field) => span[field]?.[0].toString('hex') || undefined);
    const [start, end] = [7, 8].map((field) => Number(span[field][0].readBigUInt64LE() / 1000n));
    return { trace, id, parent, name: String(span[5][0]), start, end, error: below(span[15] ?? [], 2)[0]?.toString() };
  });
}
