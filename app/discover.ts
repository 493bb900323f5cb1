import { existsSync, readdirSync } from 'node:fs';

/** The default export of each TypeScript file in a folder, by the file's name. */
export async function discover<T>(folder: URL): Promise<[name: string, value: T][]> {
  const files = existsSync(folder) ? readdirSync(folder).filter((file) => file.endsWith('.ts')) : [];
  return Promise.all(
    files.sort().map(async (file): Promise<[string, T]> => {
      const module = (await import(new URL(file, folder).href)) as { default: T };
      return [file.slice(0, -3), module.default];
    }),
  );
}
