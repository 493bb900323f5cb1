import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { merged } from '../../model/merge.ts';

const base = {
  hostname: 'shop.example.com',
  edge: { name: 'edge-1', listen: '127.0.0.1:8443', upstream: 'demo' },
  collector: { batch_interval: '1s' },
  certificates: {
    rsa: { chain: 'rsa/fullchain.pem', key: 'rsa/privkey.pem' },
    ecdsa: { chain: 'ecdsa/fullchain.pem', key: 'ecdsa/privkey.pem' },
  },
  experiment: {
    name: 'ecdsa-rollout',
    arms: { control: { certificates: ['rsa'] }, treatment: { certificates: ['rsa', 'ecdsa'], percent: 50 } },
  },
};

/**
 * For a test that runs long and seldom waits for a row. The store's jobs keep pace with the batches, so the usual
 * second has them work five times as hard as the default does.
 */
export const defaultBatches = { collector: { batch_interval: undefined } };

export { merged };

/** Writes DIR/firstflight.yaml, a two-arm config with `overrides` merged in, and gives its text. */
export function writeConfig(dir: string, overrides: object = {}) {
  const text = stringify(merged(base, overrides));
  writeFileSync(join(dir, 'firstflight.yaml'), text);
  return text;
}
