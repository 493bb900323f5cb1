// The load generator's CPU time for a full P-256 connection, against the edge's and that of the usual tools.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { derive, estimateOf, type Figure, ratio } from '../../bench/estimate.ts';
import { withLab } from '../../bench/lab.ts';
import { figureText, timesText } from '../../bench/present/section.ts';
import { labCredentials } from '../../bench/servers/credentials.ts';
import { startEdge } from '../../bench/servers/edge.ts';
import { measure, mostConnections, prepareSubject } from '../../bench/subject.ts';
import { formatTable } from '../../infra/table.ts';
import { run } from '../../infra/process/child.ts';
import { wrk } from '../../infra/tools/bench.ts';
import { openssl } from '../../infra/tools/catalog.ts';
import { Toolbox } from '../../infra/tools/toolbox.ts';
import { formatAddress } from '../../model/address.ts';

const toolbox = new Toolbox(process.env, console.error);

await withLab({ toolbox, progress: console.error, rounds: 5, runMs: 1000, quick: false }, async (lab) => {
  const tls = { version: '1.3', groups: ['X25519'] } as const;
  const server = await startEdge(lab, await labCredentials(lab, 'ECDSA-P256'), tls);
  const subject = await prepareSubject(lab, 'ECDSA-P256', server, tls);
  const address = formatAddress(server.address);
  const path = server.pathFor(0);

  // Neither tool has an option for the group, and a system's default may cost them a HelloRetryRequest.
  const OPENSSL_CONF = join(lab.makeDir(), 'openssl.cnf');
  writeFileSync(
    OPENSSL_CONF,
    'openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n[tls]\nGroups = X25519\n',
  );

  async function other(line: string[]) {
    const before = await server.counts!();
    const timed = ['-c', 'TIMEFORMAT="cpu %3U %3S"; time "$@"', 'bash', ...lab.onClientCores, ...line];
    const { stderr } = await run('bash', timed, { env: { ...process.env, OPENSSL_CONF, LC_ALL: 'C' } });
    const [, user, system] = /cpu (\S+) (\S+)/.exec(stderr)!;
    const after = await server.counts!();
    return {
      full: after.full - before.full,
      resumed: after.resumed - before.resumed,
      cpuUs: (Number(user) + Number(system)) * 1e6,
      serverUs: null,
    };
  }

  const [opensslPath, wrkPath] = [await toolbox.ensure(openssl), await toolbox.ensure(wrk)];
  const clients = {
    async 'firstflight-load'() {
      const result = await measure(lab, subject, { connections: mostConnections, durationMs: lab.effort.runMs });
      return {
        full: result.full_handshakes,
        resumed: result.resumed_handshakes,
        cpuUs: result.client_cpu_us,
        serverUs: result.server_cpu_us,
      };
    },
    // With -www it would wait for the edge to close. Without, it sends no request, which is in its favour.
    'openssl s_time': () => other([opensslPath, 's_time', '-connect', address, '-new', '-time', '1']),
    wrk: () => other([wrkPath, '-t1', '-c16', '-d1s', '-H', 'Connection: close', `https://${address}${path}`]),
  };
  const results = await lab.interleave('Clients', Object.values(clients), (client) => client());

  const rows = Object.keys(clients).map((name, index) => {
    const runs = results[index]!;
    const count = (kind: 'full' | 'resumed'): number => runs.reduce((total, each) => total + each[kind], 0);
    // A resumed handshake is the cheaper one, so counting it favours a tool that resumes.
    const us = estimateOf(runs.map(({ full, resumed, cpuUs }) => cpuUs / (full + resumed)));
    return { name, full: count('full'), resumed: count('resumed'), us };
  });
  const perSecond = (us: Figure): Figure => derive([us], ([value]) => 1e6 / value);
  const cells = rows.map(({ name, full, resumed, us }) => [
    name,
    full,
    resumed,
    figureText(us),
    figureText(perSecond(us)),
  ]);
  console.log(formatTable(['Client', 'Full', 'Resumed', 'CPU µs a connection', 'Per CPU-second'], cells));

  const [ours, ...others] = rows;
  const edgeUs = estimateOf(results[0]!.map(({ full, serverUs }) => serverUs! / full));
  const report = (what: string, value: Figure, met: boolean, target: string): void =>
    console.log(`${what}: ${timesText(value)} (target ${target}: ${met ? 'met' : 'missed'})`);
  const againstEdge = ratio(ours!.us, edgeUs);
  report(`CPU against the edge's ${figureText(edgeUs)} µs`, againstEdge, againstEdge!.estimate <= 1, 'at most 1×');
  for (const { name, us, full, resumed } of others) {
    const lead = ratio(us, ours!.us);
    const caveat = resumed > full / 100 ? ', which resumed' : '';
    report(`Handshakes per CPU-second against ${name}${caveat}`, lead, lead!.estimate >= 2, 'at least 2×');
  }
  for (const warning of lab.warnings) console.log(`Warning: ${warning}`);
});
