import { readFileSync } from 'node:fs';

export const beaconPaths = {
  script: '/.well-known/firstflight/beacon.js',
  report: '/.well-known/firstflight/beacon',
} as const;

/** The script as it is served: without its comments and indentation. */
export function beaconScript(samplePercent: number): string {
  const lines = readFileSync(new URL('beacon.js', import.meta.url), 'utf8').split('\n');
  const code = lines.map((line) => line.trim()).filter((line) => line !== '' && !/^\/[/*]/.test(line));
  return `${code.join('\n').replace('SAMPLE_PERCENT', String(samplePercent))}\n`;
}
