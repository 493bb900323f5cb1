// OTLP's JSON encoding of values.

export type AttributeValue = string | number | boolean | null | undefined;

function anyValue(value: string | number | boolean): object {
  if (typeof value === 'number') return Number.isInteger(value) ? { intValue: String(value) } : { doubleValue: value };
  return typeof value === 'string' ? { stringValue: value.toWellFormed() } : { boolValue: value };
}

/** What is unknown is left out. */
export function attributesOf(values: Readonly<Record<string, AttributeValue>>): object[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === null || value === undefined ? [] : [{ key, value: anyValue(value) }],
  );
}

export const unixNanos = (timeMs: number): string => `${Math.round(timeMs * 1000)}000`;

/** A visit's id is its trace's too. */
export const traceIdOf = (visitId: string): string => visitId.replaceAll('-', '');
