// django-oscar and django-allauth: a shop and a login that others wrote, for the long test of journeys.
import { run } from '../process/child.ts';
import { cachedTool } from './cached.ts';
import { pip } from './debian.ts';
import { installTimeoutMs } from './toolbox.ts';
import { firstObstacle } from './toolchains.ts';

const apps = ['django-oscar==4.2.1', 'django-allauth==65.23.4', 'django==5.2.20'];
const dependencies = [
  'asgiref==3.14.0',
  'babel==2.19.0',
  'cffi==2.1.1',
  'cryptography==51.0.1',
  'django-extra-views==0.16.0',
  'django-haystack==3.4.0',
  'django-phonenumber-field==8.5.0',
  'django-tables2==2.7.0',
  'django-treebeard==7.0.3',
  'django-widget-tweaks==1.7.0',
  'fido2==2.3.0',
  'packaging==26.4',
  'phonenumbers==9.0.46',
  'pillow==13.0.0',
  'purl==1.6',
  'pycparser==3.12',
  'qrcode==8.3.1',
  'six==1.17.0',
  'sorl-thumbnail==12.11.0',
  'sqlparse==0.6.1',
];

/** Django's folder. Its parent goes on PYTHONPATH. */
export const djangoApps = cachedTool({
  name: 'django-apps',
  setting: 'FIRSTFLIGHT_DJANGO_APPS',
  file: 'django',
  key: () => apps.map((app) => app.split('==')[1]).join('-'),
  obstacle: (toolbox) => firstObstacle(toolbox, pip),
  async make(dir, toolbox) {
    const args = ['install', '-q', '--no-deps', '--no-compile', '--target', dir, ...apps, ...dependencies];
    await run(await toolbox.ensure(pip), args, { env: toolbox.env, timeoutMs: installTimeoutMs });
  },
});
