// Reading an Envoy config that someone else wrote, in each of the spellings that Envoy accepts.
import type { Message } from './model.ts';

export function isMessage(value: unknown): value is Message {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A message's own fields under their names in the .proto files: Envoy takes `filterChains` too. Null means unset. */
export function fieldsOf(value: unknown): Message {
  const entries = Object.entries(isMessage(value) ? value : {}).filter(
    ([, field]) => (field ?? undefined) !== undefined,
  );
  return Object.fromEntries(
    entries.map(([key, field]) => [key.replace(/[A-Z]/g, (upper) => `_${upper.toLowerCase()}`), field]),
  );
}

/** The message at the end of a path of fields. It is empty if one of them is unset. */
export function fieldsAt(value: unknown, ...path: string[]): Message {
  return path.reduce((message, key) => fieldsOf(message[key]), fieldsOf(value));
}

/** A repeated field. Envoy takes a lone value for a list of one. */
export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : value === undefined || value === null ? [] : [value];
}

export function messagesOf(value: unknown): Message[] {
  return listOf(value).map(fieldsOf);
}

/** The last word of an extension's type, such as `TcpProxy`. */
export function kindOf(extension: unknown): string {
  const config = fieldsAt(extension, 'typed_config');
  return String(config.type_url ?? config['@type'] ?? '')
    .split('.')
    .at(-1)!;
}

/** An extension's settings. They may stand one level down, in a TypedStruct. */
export function settingsOf(extension: unknown): Message {
  const config = fieldsAt(extension, 'typed_config');
  if (config.type_url === undefined) return config;
  return { '@type': config.type_url, ...fieldsOf(config.value) };
}

/** The extension with other settings. */
export function withSettings(extension: unknown, settings: Message): Message {
  return { ...fieldsOf(extension), typed_config: settings };
}

/** A copy with `change` applied to each message, the inner ones first. */
export function mapMessages(value: unknown, change: (message: Message) => Message): unknown {
  if (Array.isArray(value)) return value.map((item) => mapMessages(item, change));
  if (!isMessage(value)) return value;
  return change(Object.fromEntries(Object.entries(value).map(([key, field]) => [key, mapMessages(field, change)])));
}
