// A user's own site behind `up`, and the stack's life: start, refusals, stop, and being killed.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import http2 from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, before, test } from 'node:test';
import { eventually, isAlive, scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';
import { labFolder, runUp } from '../../support/stack.ts';
import { dial, expectRows, visit } from '../../support/visits.ts';

const site = createServer((request, response) => response.end(`own site at ${request.url}`));
let lab, stack;
let made = 0;

before(async () => {
  await once(site.listen(0, '127.0.0.1'), 'listening');
  lab = await labFolder({
    edge: { upstream: `http://127.0.0.1:${site.address().port}`, drain_timeout: '1s' },
    experiment: { arms: { treatment: { percent: 25 } } },
  });
  stack = await runUp(lab);
});
after(async () => {
  await stack?.stop();
  site.close();
});

test("one stack's life, from its start to a kill", async (t) => {
  await t.test('status lists the five processes, and the web app says that all work', async () => {
    const { code, stdout } = await stack.cli(['status', '--json']);
    assert.equal(code, 0, stdout);
    const { processes } = JSON.parse(stdout);
    assert.deepEqual(processes.map(({ name }) => name).sort(), ['collector', 'edge', 'jobs', 'store', 'web']);
    assert.ok(processes.every(({ pid }) => isAlive(pid)));
    assert.equal((await fetch(`http://${stack.endpoints.web}/healthz`)).status, 200);
  });

  await t.test('a known number of connections of each kind gives exactly those rows', async () => {
    const served = [];
    for (let client = 1; client <= 200; client++) served.push(await visit(stack, client, { path: `/p${client}` }));
    assert.match(served[6].response, /own site at \/p7$/);
    const ecdsa = served.filter(({ keyType }) => keyType === 'ec').length;
    assert.ok(ecdsa >= 25 && ecdsa <= 75, `${ecdsa} of 200 clients got ECDSA at 25%`);
    for (let client = 1; client <= 20; client++) {
      assert.equal((await visit(stack, client, { agent: 'again' })).keyType, served[client - 1].keyType);
    }
    for (let client = 301; client <= 305; client++) {
      const createConnection = () => dial(stack, client, { ALPNProtocols: ['h2'] });
      const session = http2.connect('https://shop.example.com', { createConnection });
      const get = (path) => text(session.request({ ':path': path, 'user-agent': 'two' }));
      assert.deepEqual(await Promise.all([get('/a'), get('/b')]), ['own site at /a', 'own site at /b']);
      session.close();
    }
    for (let client = 311; client <= 314; client++) {
      const socket = dial(stack, client);
      await once(socket, 'secureConnect');
      await once(socket.end().resume(), 'close');
    }
    for (let client = 321; client <= 323; client++) {
      const tooOld = { secureContext: undefined, minVersion: 'TLSv1', maxVersion: 'TLSv1', ciphers: 'ALL:@SECLEVEL=0' };
      await assert.rejects(visit(stack, client, tooOld));
    }
    for (let scan = 0; scan < 2; scan++) {
      const socket = connect(Number(stack.endpoints.edge.split(':')[1]), '127.0.0.1').on('error', () => {});
      await new Promise((resolve) => socket.end('GET / HTTP/1.1\r\n\r\n').resume().on('close', resolve));
    }
    await expectRows(stack, (made = 234));

    const kinds = await stack.sql(`SELECT outcome, had_request, user_agent, http_version, toUInt32(count()) AS n,
      toUInt32(count(handshake_us)) AS timed FROM handshakes GROUP BY ALL ORDER BY n DESC`);
    assert.deepEqual(kinds.map(Object.values), [
      ['ok', true, 'visitor/1.0', '1.1', 200, 200],
      ['ok', true, 'again', '1.1', 20, 20],
      ['ok', true, 'two', '2', 5, 5],
      ['ok', false, null, null, 4, 4],
      ['failed', false, null, null, 3, 0],
      ['not_tls', false, null, null, 2, 0],
    ]);
    const arms = await stack.sql(`SELECT arm, cert_key, toUInt32(uniqExact(client_id)) AS clients FROM handshakes
      WHERE user_agent IN ('visitor/1.0', 'again') GROUP BY ALL ORDER BY arm`);
    assert.deepEqual(arms.map(Object.values), [
      ['control', 'RSA-2048', 200 - ecdsa],
      ['treatment', 'ECDSA-P256', ecdsa],
    ]);
  });

  await t.test('both views have the columns of the contract, each with a comment', async () => {
    const contract = {
      handshakes: `time connection_id edge experiment stage arm source client_id outcome failure_reason had_request
        handshake_us resumed cert_key ecdsa_capable tls_version cipher key_exchange sni http_version ja4
        handshake_bytes_sent rtt_us retransmits client_family client_version os device user_agent network network_label
        asn country`,
      page_loads: `time source region journey visit_id page_index browser network arm connection_id tls_us
        first_response_us load_us ok error`,
    };
    for (const [view, names] of Object.entries(contract)) {
      const columns = await stack.sql(`DESCRIBE ${view}`);
      assert.deepEqual(
        names.split(/\s+/).filter((name) => !columns.some((column) => column.name === name)),
        [],
      );
      assert.deepEqual(
        columns.filter(({ comment }) => !comment),
        [],
      );
    }
  });

  await t.test('a taken data folder and a taken port are named', async () => {
    const second = await stack.cli(['up']);
    assert.equal(second.code, 2);
    assert.match(
      second.stderr,
      new RegExp(`data folder .* is in use by another firstflight \\(pid ${stack.child.pid}\\)`),
    );
    const other = await labFolder({ edge: { listen: stack.endpoints.edge } });
    const third = await firstflight(['up', '--only', 'edge'], { cwd: other.dir });
    assert.equal(third.code, 2);
    assert.match(
      third.stderr,
      /cannot listen on .* \(edge\.listen\): the edge of the data folder .* is listening there \(Envoy, pid \d+\)/,
    );
  });

  await t.test('SIGTERM with connections open loses none, and leaves no log and no process', async () => {
    const { processes } = await stack.status();
    const open = [401, 402, 403].map((client) => dial(stack, client).on('error', () => {}));
    await Promise.all(open.map((socket) => once(socket, 'secureConnect')));
    open[0].write('GET / HTTP/1.1\r\nHost: shop.example.com\r\n\r\n');
    await once(open[0], 'data');
    await stack.stop();
    open.forEach((socket) => socket.destroy());
    assert.equal(stack.child.exitCode, 0, stack.output());
    assert.deepEqual(
      processes.filter(({ pid }) => isAlive(pid)),
      [],
    );
    const spool = join(stack.config.data_dir, 'spool');
    assert.deepEqual(
      readdirSync(spool).filter((file) => statSync(join(spool, file)).size > 0),
      [],
    );
    await expectRows(stack, (made += 3), 0);
    assert.equal((await stack.cli(['status'])).code, 1);
  });

  await t.test('kill -9 of `up` leaves only Envoy, which the next start takes over with all the data', async () => {
    await stack.stop();
    stack = await runUp(lab);
    const { processes } = await stack.status();
    const alive = () => processes.filter(({ pid }) => isAlive(pid)).map(({ name }) => name);
    await visit(stack, 500);
    stack.child.kill('SIGKILL');
    try {
      await eventually(() => assert.deepEqual(alive(), ['edge']));
      // The test site ended with `up`, so that a handshake is all there is to have.
      const socket = dial(stack, 501);
      await once(socket, 'secureConnect');
      socket.end();
    } finally {
      stack = await runUp(lab);
    }
    await expectRows(stack, (made += 2));
    await eventually(() => assert.deepEqual(alive(), []));
  });
});

test('init writes a config that works as it is, and overwrites nothing', async () => {
  const cwd = scratchDir();
  assert.equal((await firstflight(['init', '--hostname', 'shop.example.com'], { cwd })).code, 0);
  assert.equal(statSync(join(cwd, 'rsa/privkey.pem')).mode & 0o777, 0o600);
  assert.equal((await firstflight(['init'], { cwd })).code, 2);
  const written = readFileSync(join(cwd, 'firstflight.yaml'), 'utf8');
  assert.match(written, /treatment: .* percent: 0 /);
  assert.doesNotMatch(written, /^rollout:/m);
  const ca = ['rsa', 'ecdsa'].map((name) => readFileSync(join(cwd, name, 'root.pem'), 'utf8')).join('');
  const fresh = await runUp({ dir: cwd, configFile: join(cwd, 'firstflight.yaml'), ca }, { only: 'edge' });
  try {
    assert.match((await visit(fresh, 1, { path: '/' })).response, /<html/i);
  } finally {
    await fresh.stop();
  }
});

test('doctor names a setting that points nowhere', async () => {
  const { code, stdout } = await firstflight(['doctor', '--json'], {
    cwd: scratchDir(),
    env: { FIRSTFLIGHT_ENVOY: '/no/such' },
  });
  assert.equal(code, 1);
  const { tools } = JSON.parse(stdout);
  assert.match(tools.find(({ name }) => name === 'envoy').fix, /FIRSTFLIGHT_ENVOY is \/no\/such/);
  assert.equal(tools.find(({ name }) => name === 'collector').state, 'ok');
});
