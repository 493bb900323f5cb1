const escape = (text: string): string => text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);

function element(name: string, value: unknown, indent: string): string {
  if (Array.isArray(value)) return value.map((item) => element(name, item, indent)).join('');
  if (typeof value !== 'object' || value === null) return `${indent}<${name}>${escape(String(value))}</${name}>\n`;
  const children = Object.entries(value).map(([key, child]) => element(key, child, `${indent}  `));
  return `${indent}<${name}>\n${children.join('')}${indent}</${name}>\n`;
}

/** A ClickHouse config file. A list repeats its element. The embedded build reads no YAML. */
export function clickhouseXml(config: object): string {
  return element('clickhouse', config, '');
}
