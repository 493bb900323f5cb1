import { until } from '../../infra/host/until.ts';
import type { Split } from '../../model/split.ts';
import type { EdgeModel } from '../config/model.ts';
import { stageRuntimeKey, stateFiles } from '../config/state.ts';
import type { RunningEnvoy } from './envoy.ts';
import { writeState } from './files.ts';

const loadTimeoutMs = 3000;

/** Keeps Envoy's state in step with the rollout and with the certificates. */
export class LiveSplit {
  readonly #envoy: RunningEnvoy;
  readonly #dir: string;
  #loaded: Split;
  /** The files that Envoy is known to have loaded. */
  #files: string | undefined;

  constructor(envoy: RunningEnvoy, dir: string, first: Split) {
    this.#envoy = envoy;
    this.#dir = dir;
    this.#loaded = first;
    this.#files = JSON.stringify(stateFiles(envoy.model, first));
  }

  /** The split that Envoy itself says it has. */
  get loaded(): Split {
    return this.#loaded;
  }

  /** Tells whether the stage changed. If `wanted` throws, the split stays, and the certificates are still followed. */
  async update(wanted: () => Split, certificates: EdgeModel['certificates']): Promise<boolean> {
    const { stage } = this.#loaded;
    let split = this.#loaded;
    try {
      split = wanted();
    } finally {
      await this.#apply({ ...this.#envoy.model, certificates }, split);
    }
    return split.stage !== stage;
  }

  async #apply(model: EdgeModel, split: Split): Promise<void> {
    const files = JSON.stringify(stateFiles(model, split));
    if (files === this.#files) return void (this.#loaded = split);
    this.#files = undefined;
    writeState(this.#dir, model, split);
    const isLoaded = async (): Promise<boolean | undefined> =>
      (await this.#envoy.admin.runtimeValue(stageRuntimeKey))?.includes(`"${split.stage}"`);
    if (!(await until(isLoaded, { withinMs: loadTimeoutMs, everyMs: 20 }))) {
      throw new Error(`Envoy has not loaded stage ${split.stage}`);
    }
    this.#files = files;
    this.#loaded = split;
  }
}
