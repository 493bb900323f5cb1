const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** `right` laid over `left`, key by key. Lists are replaced whole. */
export function merged(left: unknown, right: unknown): unknown {
  if (!isMap(left) || !isMap(right)) return right;
  return {
    ...left,
    ...Object.fromEntries(Object.entries(right).map(([key, value]) => [key, merged(left[key], value)])),
  };
}
