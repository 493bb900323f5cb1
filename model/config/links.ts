// Emulated networks, as the config and the command line describe them.
import { z } from 'zod';
import { name, parseSize, scalar } from './fields.ts';

const within = (least: number, most: number, value: number | undefined): number | undefined =>
  value !== undefined && value >= least && value <= most ? value : undefined;

/** A delay in milliseconds. Unlike other durations, it keeps their fractions. */
function parseDelayMs(text: string): number | undefined {
  if (text === '0') return 0;
  const match = /^(\d+(?:\.\d+)?)\s*(ms|s)$/.exec(text);
  return match ? Number(match[1]) * (match[2] === 's' ? 1000 : 1) : undefined;
}

/** A rate in kbit/s. `MBps` and `kB/s` mean bytes, so a capital B passes only in a spelled-out "Bit". */
function parseKbps(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*([kKmMgG])(?:[bB]it(?:\/s)?|bps|b\/s)$/.exec(text);
  return match ? Number(match[1]) * 1000 ** 'kmg'.indexOf(match[2]!.toLowerCase()) : undefined;
}

const delay = scalar('a time from 0ms to 2s, such as 70ms', (text) => within(0, 2000, parseDelayMs(text)));
const rate = scalar('a rate in bits from 1kbit to 10Gbit, such as 768kbit or 12Mbit', (text) =>
  within(1, 1e7, parseKbps(text)),
);
// A bare 0.01 could mean 1% as well as 0.01%.
const loss = scalar('a share from 0% to 100% with its sign, such as 0.5%', (text) =>
  within(0, 100, text === '0' ? 0 : Number(/^(\d+(?:\.\d+)?)\s*%$/.exec(text)?.[1])),
);
const queue = scalar('a size from 3kB to 64MB, such as 64kB', (text) => within(3000, 64e6, parseSize(text)));
const tcp = scalar("the name of one of Linux's congestion controls, such as cubic or bbr", (text) =>
  /^[a-z]\w{0,14}$/i.test(text) ? text.toLowerCase() : undefined,
);

export const linkSchema = z
  .strictObject({
    rtt: delay.describe('The round trip, up to `2s`. The time to send each packet comes on top.'),
    rate: rate
      .optional()
      .describe(
        "The rate in each direction, in `kbit`, `Mbit` or `Gbit` a second. It counts IP packets, so TCP's payload gets 96.5% of it. (default: unlimited)",
      ),
    down: rate.optional().describe('The rate toward the browser. (default: `rate`)'),
    up: rate.optional().describe('The rate toward the server. (default: `rate`)'),
    jitter: delay
      .optional()
      .describe(
        'How far the round trip varies either way. Packets stay in order, so jitter delays a burst a little. (default: `0`)',
      ),
    loss: loss.optional().describe('The share of packets dropped at random, in each direction. (default: `0%`)'),
    queue: queue
      .optional()
      .describe(
        'What may wait to be sent in each direction. Further packets are dropped. (default: one round trip at the faster rate, at least `64kB`)',
      ),
    tcp: tcp
      .optional()
      .describe("The server's congestion control, whatever this host's default is. (default: `cubic`)"),
  })
  .refine(({ rtt, jitter = 0 }) => jitter <= rtt, { path: ['jitter'], message: 'must not exceed rtt' });

export type LinkSettings = z.output<typeof linkSchema>;

/** Names for "no emulation". */
export const realNetworkNames: readonly string[] = ['real', 'loopback', 'none'];
export const builtInNetworkNames = ['fibre', 'cable', 'lte', '3g', '2g'] as const;

export const customNetworksSchema = z
  .record(z.string(), linkSchema)
  .superRefine((networks, context) => {
    const taken = [...realNetworkNames, ...builtInNetworkNames, 'fiber'];
    for (const key of Object.keys(networks)) {
      // Rows are grouped by this name, so it must mean one network everywhere.
      const message = taken.includes(key.toLowerCase())
        ? 'is the name of a built-in network; choose another'
        : name.safeParse(key).error?.issues[0]?.message;
      if (message) context.addIssue({ code: 'custom', path: [key], message });
    }
  })
  .default({});
