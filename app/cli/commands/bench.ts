import { Argument } from 'commander';
import { parseTime, timeForms } from '../../../model/time.ts';
import {
  primitiveKeys,
  rate,
  serverOption,
  shareOption,
  upTo,
  withChoices,
  withCommonOptions,
  withWorkload,
} from '../bench/options.ts';
import { oneOf, several, severalNetworks } from '../options.ts';
import { parsedAs, type RegisterCommand } from '../../context.ts';

const load = () => import('../bench/subcommands.ts');

const examples = `
Examples:
  firstflight bench capacity --rate 5000
  firstflight bench throughput --key RSA-2048,ECDSA-P256,ML-DSA-44 --group X25519MLKEM768 --out bench.html
  firstflight bench study gupta-2004 --quick`;

export default ((program, cli) => {
  const bench = program
    .command('bench')
    .description('measure what ECDSA saves a server, and repeat the published studies')
    .addHelpText('after', examples);
  const handshakes = upTo(10_000);
  const slowdown = upTo(100);

  const capacity = bench
    .command('capacity')
    .description("the CPU and bytes that ECDSA saves, for your visitors' mix of connections")
    .option('--rate <per-second>', "connections a second (default: the store's mean)", rate)
    .option('--since <time>', 'how far back to read the mix (default: 7d)', parsedAs(timeForms, parseTime))
    .option('--resumed <percent>', "the share that resumes, in place of the store's", shareOption)
    .option(
      '--capable <percent>',
      "the share of full handshakes that can use ECDSA, in place of the store's",
      shareOption,
    )
    .option(
      '--key <before,after>',
      "two key types or certificates (default: the config's RSA and ECDSA)",
      several(String),
    );
  withCommonOptions(capacity).action(async (options) => (await load()).capacity(cli, options));

  const primitives = bench
    .command('primitives')
    .description('the time to sign, verify, decrypt and agree on a key')
    .option('--key <types>', `some of ${primitiveKeys.join(', ')}`, several(oneOf(primitiveKeys)))
    .option('--no-boringssl', 'leave out BoringSSL, even if its tool is installed');
  withCommonOptions(primitives).action(async (options) => (await load()).primitives(cli, options));

  const throughput = withChoices(
    bench.command('throughput').description('peak fetches a second by key, page size and session reuse'),
  );
  withWorkload(throughput, { pageSize: '0,30kB', reuse: '0,66,87.5,100', concurrency: 16 });
  withCommonOptions(throughput).action(async (options) => (await load()).throughput(cli, options));

  const latency = withChoices(
    bench.command('latency').description('first-response time against request rate, up to saturation'),
  );
  withWorkload(latency, { pageSize: '30kB', reuse: '66', concurrency: 32 });
  latency.option('--rate <per-second>', "request rates (default: steps up to 120% of each key's peak)", several(rate));
  withCommonOptions(latency).action(async (options) => (await load()).latency(cli, options));

  const networks = withChoices(
    bench.command('networks').description('handshake times on emulated networks, and for a slow client'),
  )
    .option(
      '--network <names>',
      'networks, or settings such as rtt=300ms,rate=50kbit (default: fibre,lte,3g,2g)',
      severalNetworks,
    )
    .option('--handshakes <n>', 'for each key on each network (default: 200, or 40 with --quick)', handshakes)
    .option('--slowdown <n>', 'how many times slower than this machine the slow client is', slowdown, 10)
    .option('--no-slow-client', 'leave out the slow client');
  withCommonOptions(networks).action(async (options) => (await load()).networks(cli, options));

  const study = bench
    .command('study')
    .description('repeat a published study, and say whether each finding still holds')
    .addArgument(new Argument('<name>').choices(['gupta-2004', 'symantec-2013', 'pantucek-2016']))
    .addOption(serverOption('for symantec-2013: edge or apache (default: edge)'))
    .option('--slowdown <n>', 'for symantec-2013: how many times slower the phone is (default: 10)', slowdown)
    .option('--handshakes <n>', 'for pantucek-2016: on each network (default: 10000, or 40 with --quick)', handshakes);
  withCommonOptions(study, { rounds: 30, duration: '100ms' }).action(async (name: string, options: object) =>
    (await load()).study(cli, name, options),
  );
}) satisfies RegisterCommand;
