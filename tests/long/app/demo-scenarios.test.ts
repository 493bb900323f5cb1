import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';

// installed.test.ts plays broken-client.
test(
  'the healthy scenario ramps to 100%, on visitors that are labelled as simulated',
  { timeout: 900_000 },
  async () => {
    const dir = scratchDir();
    const demo = await firstflight(['demo', '--scenario', 'healthy', '--dir', dir, '--json'], { timeoutMs: 840_000 });
    assert.equal(demo.code, 0, demo.stderr);
    const { summary, verdict } = JSON.parse(demo.stdout);
    assert.deepEqual(verdict.who_breaks, []);
    assert.match(summary.join('\n'), /made ([\d,]+) connections; the store has \1\.[^]*, 0 visitors were turned away/);

    const query = `SELECT
    (SELECT groupArray(percents['treatment']) FROM (SELECT percents FROM rollout_history ORDER BY time)) AS ramp,
    groupUniqArray(ifNull(network_label, '')) AS labels,
    countIf(ifNull(user_agent, '') NOT LIKE '% firstflight-simulated') AS unmarked,
    uniqExact(client_family) AS kinds
    FROM handshakes WHERE source = 'visitor'`;
    const config = join(dir, 'firstflight.yaml');
    const { stdout, stderr } = await firstflight(['sql', query, '--format', 'JSONEachRow', '--config', config]);
    assert.deepEqual(JSON.parse(stdout || JSON.stringify(stderr)), {
      ramp: [0, 10, 25, 50, 95, 100],
      labels: ['simulated visitors'],
      unmarked: 0,
      kinds: 6,
    });
  },
);
