// The average page of Gupta et al. (2004): 18 KB of HTML and seven images of 1,245 bytes.
import { createHash } from 'node:crypto';
import { crc32, deflateSync } from 'node:zlib';

const htmlBytes = 18 * 1024;
const imageBytes = 1245;
const imagesPerPage = 7;

export interface Page {
  /** The id of its `main` element, and the folder of its images: no page finds another's in the cache. */
  readonly id: string;
  readonly title: string;
  readonly body: string;
}

/** Bytes that do not compress, and are the same at each start. */
export function noise(seed: string, length: number): Buffer {
  return createHash('shake256', { outputLength: length }).update(seed).digest();
}

const padding = noise('padding', htmlBytes).toString('base64');
const style = `body{font:16px/1.5 sans-serif;max-width:40rem;margin:2rem auto;padding:0 1rem}
label,nav a{display:block;margin:.4rem 0}input{margin-left:.5rem}img{margin-right:.5rem}`;

export function renderPage({ id, title, body }: Page, head = ''): Buffer {
  const images = Array.from(
    { length: imagesPerPage },
    (_, index) => `<img src="/images/${id}/${index + 1}.png" width="48" height="48" alt="">`,
  );
  // Without an icon of its own, a page makes the browser ask for one after the load, perhaps on a new connection.
  const html = `<!doctype html><html lang="en"><meta charset="utf-8"><title>${title}</title>
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><style>${style}</style>${head}
<main id="${id}"><h1>${title}</h1>${body}</main><footer>${images.join('')}</footer>\n`;
  const room = Math.max(0, htmlBytes - Buffer.byteLength(html) - '<!---->'.length);
  return Buffer.from(`${html}<!--${padding.slice(0, room)}-->`);
}

function chunk(type: string, data: Buffer): Buffer {
  const bytes = Buffer.alloc(data.length + 12);
  bytes.writeUInt32BE(data.length);
  bytes.write(type, 4, 'latin1');
  data.copy(bytes, 8);
  bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), data.length + 8);
  return bytes;
}

/** One coloured pixel, filled up to `imageBytes` by a private chunk that decoders skip. */
export function renderImage(seed: string): Buffer {
  const start = Buffer.concat([
    Buffer.from('89504e470d0a1a0a', 'hex'),
    chunk('IHDR', Buffer.from([0, 0, 0, 1, 0, 0, 0, 1, 8, 2, 0, 0, 0])),
    chunk('IDAT', deflateSync(Buffer.from([0, ...noise(seed, 3)]))),
  ]);
  const end = chunk('IEND', Buffer.alloc(0));
  return Buffer.concat([start, chunk('paDd', noise(seed, imageBytes - start.length - end.length - 12)), end]);
}
