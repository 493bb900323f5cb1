import type { Files } from './plan.ts';

export interface UnitSettings {
  readonly user: string;
  readonly launcher: string;
  /** The path of Node. Undefined if the launcher installed it, since the launcher would then do so again. */
  readonly node: string | undefined;
  readonly configFile: string;
  readonly dataDir: string;
  /** The folder that firstflight shares with Envoy. */
  readonly sharedDir: string;
  /** The rendered folder. */
  readonly dir: string;
  readonly stopSeconds: number;
}

export const secretsFile = '/etc/firstflight/secrets.env';

/**
 * Quotes a value. systemd expands `%` everywhere and `$` in commands, and allows no `$` or quote in a program's path.
 */
const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('%', '%%')}"`;
const command = (...words: string[]): string =>
  words.map((word) => (/^[\w./=-]+$/.test(word) ? word : quoted(word).replaceAll('$', () => '$$'))).join(' ');

function unit(
  { user, stopSeconds, dataDir, sharedDir }: UnitSettings,
  description: string,
  service: readonly string[],
  after = '',
): string {
  return `[Unit]
Description=${description}
Wants=network-online.target
After=network-online.target${after && ` ${after}`}

[Service]
User=${user}
${service.join('\n')}
EnvironmentFile=-${secretsFile}
Restart=on-failure
RestartSec=2
TimeoutStopSec=${stopSeconds}
NoNewPrivileges=yes
ProtectSystem=full
# That makes /etc and /usr read-only, and these folders may lie beside a config there.
ReadWritePaths=${quoted(`-${dataDir}`)}
ReadWritePaths=${quoted(`-${sharedDir}`)}
ProtectKernelTunables=yes
ProtectKernelModules=yes
UMask=0077

[Install]
WantedBy=multi-user.target
`;
}

const listening = ['AmbientCapabilities=CAP_NET_BIND_SERVICE', 'LimitNOFILE=262144'];

const ifStackIsUp = '! systemctl -q is-active firstflight || "$@" | grep -q "running.: true"';

export function systemdFiles(settings: UnitSettings): Files {
  const { launcher, node, configFile, dir } = settings;
  const firstflight = (...args: string[]): string => command('/bin/sh', launcher, '--config', configFile, ...args);
  const supervising = [
    ...(node ? [`Environment=${quoted(`FIRSTFLIGHT_NODE=${node}`)}`] : []),
    '# Status 2 is a mistake in the config, which a restart would not mend.',
    'RestartPreventExitStatus=2',
  ];
  return {
    'systemd/firstflight.service': unit(settings, 'firstflight', [
      'Environment=FIRSTFLIGHT_ROLES=edge,collector,store,web',
      `ExecStart=${firstflight('up', '--only')} \${FIRSTFLIGHT_ROLES}`,
      `ExecReload=${firstflight('reload')}`,
      '# This bounds a reload too, and one that upgrades may have tools to build.',
      'TimeoutStartSec=45min',
      '# Only firstflight is signalled: it stops its children in order, and if it dies, Envoy serves on.',
      'KillMode=process',
      ...supervising,
      ...listening,
    ]),
    'systemd/firstflight-probe@.service': unit(
      settings,
      'firstflight probe agent in region %i',
      [
        '# An agent that did not find the edge on this machine would enter by the public port, as a visitor.',
        `ExecStartPre=${command('/bin/sh', '-c', ifStackIsUp, 'sh')} ${firstflight('status', '--json')}`,
        `ExecStart=${firstflight('probe', '--region')} %i`,
        'KillMode=mixed',
        ...supervising,
      ],
      'firstflight.service',
    ),
    'systemd/firstflight-collector.service': unit(settings, 'Your own OpenTelemetry Collector for firstflight', [
      'Environment=GOGC=400 GOMEMLIMIT=700MiB',
      `ExecStart=${command('/usr/bin/env', 'otelcol-contrib', `--config=file:${dir}/collector/config.yaml`)}`,
      'ExecReload=/bin/sh -c "kill -HUP $$0" $MAINPID',
    ]),
  };
}
