import type { Config } from '../../../model/config/index.ts';
import type { Environment } from '../../../model/secret.ts';
import type { Store } from '../../../model/store.ts';
import type { Filters } from '../../../queries/scope-options.ts';

export interface ViewContext {
  readonly config: Config;
  readonly env: Environment;
  readonly admin: Store;
}

/** Loads the data of one part of a page. The result goes through JSON. */
export type View<Data> = (context: ViewContext, filters: Filters, signal?: AbortSignal) => Promise<Data>;
