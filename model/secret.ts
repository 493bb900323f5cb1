import { InputError } from './errors.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

/** A password, token or key. It prints and serialises as a placeholder. */
export class Secret {
  readonly #value: string;

  constructor(value: string) {
    this.#value = value;
  }

  reveal(): string {
    return this.#value;
  }

  toString(): string {
    return '[redacted]';
  }

  toJSON(): string {
    return this.toString();
  }
}

/** The secret in the variable that a config key such as `store.password_env` names. */
export function secretFromEnvironment(env: Environment, variable: string, key: string): Secret {
  const value = env[variable];
  if (value === undefined || value === '') {
    throw new InputError(`${key} names the environment variable ${variable}, which is not set`);
  }
  return new Secret(value);
}
