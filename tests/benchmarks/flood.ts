// A verdict while every connection of a flood makes up a product name and a fingerprint, and one real family breaks.
// `npm run bench -- flood [NAMES]`.
import { computeVerdict } from '../../experiment/verdict/compute.ts';
import { refreshRollups } from '../../queries/rollups/options.ts';
import { rulesEdition } from '../../store/naming/user-agent.ts';
import { bothArms, crowd, failure, startVerdictStore } from '../support/verdict.ts';
import { peakBytes, reportTarget, timed } from '../support/verdict-cost.ts';

const names = Number(process.argv[2] ?? 1e6);
const { admin, config, stop, experimentNamed } = await startVerdictStore({ margins: {} });
try {
  const { insert, announce } = experimentNamed('flood');
  await admin.run(
    `INSERT INTO connections (time, connection_id, edge, experiment, stage, arm, source, client_id, outcome, had_request,
       handshake_us, resumed, ja4, first_rtt_us, user_agent)
     SELECT now64(6) - toIntervalSecond(120 + number % 3000), generateUUIDv4(), 'edge-1', 'flood', 1,
       ['control', 'treatment'][1 + number % 2], 'visitor', intHash64(number), 'ok', true,
       20000 + intHash32(number) % 10000, false, concat('t13d_', toString(number)), 18000,
       concat('Made', toString(number), '/1.0')
     FROM numbers({names:UInt64})`,
    { names },
  );
  // Parsing them would take minutes, and has a benchmark of its own.
  await admin.run(
    `INSERT INTO user_agents (hash, client, first_seen, seen_until, rules)
     SELECT cityHash64(assumeNotNull(user_agent)), concat(extract(assumeNotNull(user_agent), '^[^/]*'), '\\t1.0\\t\\t'),
       time, toStartOfDay(time) + toIntervalDay(1), {rulesEdition:UInt16}
     FROM connections`,
    { rulesEdition },
  );
  const app = { ja4: 't12d_app', user_agent: 'ShopApp/2.1' };
  await insert([
    ...bothArms(2000),
    ...crowd('app control', 30, { ...app, arm: 'control' }),
    ...crowd('app', 30, { ...app, ...failure, arm: 'treatment' }),
  ]);
  await announce();
  const [, building] = await timed(() => refreshRollups(admin, config));
  const verdictNow = () => computeVerdict(admin, config, { experiment: 'flood' });
  const [verdict, seconds] = await timed(verdictNow);
  const [memory, bytes] = [await peakBytes(admin, verdictNow), JSON.stringify(verdict, null, 2).length];
  console.log(`${names.toLocaleString('en-US')} names, rolled up in ${building.toFixed(0)} s`);
  const [first] = verdict.who_breaks;
  reportTarget(
    `In ${seconds.toFixed(1)} s: ${verdict.decision}, naming ${first?.client_family ?? first?.fingerprints[0]}`,
    verdict.decision === 'rollback' && first?.fingerprints[0] === app.ja4,
  );
  reportTarget(`Peak memory of store and command ${(memory / 1e9).toFixed(2)} GB; target under 1`, memory < 1e9);
  reportTarget(`JSON of ${(bytes / 1e6).toFixed(2)} MB; target under 1`, bytes < 1e6);
} finally {
  await stop();
}
