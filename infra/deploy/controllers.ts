// How Argo Rollouts and Flagger ask the web pod for the verdict. Both call from their own namespaces.
import { expected } from './kubernetes.ts';
import { type Files, hosts, ports, yamlText } from './plan.ts';

export interface ControllerSettings {
  /** Where the manifests are applied. */
  readonly namespace: string;
  /** The key of the web token in the Secret, which is the name of its variable. */
  readonly tokenKey: string;
}

/** The web Service's host name, valid from any namespace and with any cluster domain. */
export const webServiceHost = (namespace: string): string => `${hosts.web}.${namespace}.svc`;

const minutesPerDay = 1440;

function analysisTemplate({ namespace, tokenKey }: ControllerSettings): object {
  const metric = {
    name: 'verdict',
    interval: '1m',
    count: minutesPerDay,
    consecutiveSuccessLimit: 1,
    failureLimit: 0,
    inconclusiveLimit: minutesPerDay,
    // Argo retries an error every 10 s, and aborts the release at this limit. This is the largest that it takes.
    consecutiveErrorLimit: 2 ** 31 - 1,
    successCondition: 'result.decision == "advance" && !result.aborted',
    failureCondition: 'result.decision == "rollback" || result.aborted',
    provider: {
      web: {
        url: `http://${webServiceHost(namespace)}:${ports.web}/api/decision`,
        timeoutSeconds: 60,
        jsonPath: '{$}',
        headers: [{ key: 'Authorization', value: 'Bearer {{ args.token }}' }],
      },
    },
  };
  const token = { name: 'token', valueFrom: { secretKeyRef: { name: expected.secret, key: tokenKey } } };
  return {
    apiVersion: 'argoproj.io/v1alpha1',
    kind: 'AnalysisTemplate',
    metadata: { name: 'firstflight' },
    spec: { args: [token], metrics: [metric] },
  };
}

function canaryHooks({ namespace }: ControllerSettings): object {
  const hook = (name: string, type: string, route: string): object => ({
    name: `firstflight-${name}`,
    type,
    url: `http://flagger:TOKEN@${webServiceHost(namespace)}:${ports.web}/api/flagger/${route}`,
    timeout: '60s',
  });
  // Without `muteAlert`, Flagger alerts each time that it finds the gate closed.
  const gate = (name: string, type: string): object => ({ ...hook(name, type, 'gate'), muteAlert: true });
  return {
    analysis: {
      webhooks: [
        gate('step', 'confirm-traffic-increase'),
        gate('promotion', 'confirm-promotion'),
        hook('rollback', 'rollback', 'rollback'),
      ],
    },
  };
}

export function controllerFiles(settings: ControllerSettings): Files {
  const { tokenKey } = settings;
  return {
    'controllers/argo-rollouts.yaml':
      `# Apply this in the Rollout's namespace. Argo reads ${tokenKey} from the Secret ${expected.secret} there.\n` +
      yamlText(analysisTemplate(settings)),
    'controllers/flagger.yaml':
      `# Add this to a Canary's spec, with the value of ${tokenKey} in place of TOKEN.\n` +
      yamlText(canaryHooks(settings)),
  };
}
