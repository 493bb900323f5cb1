/** Throws the server's own words if it refuses. */
export async function call(path: string, options?: RequestInit): Promise<Response> {
  // A relative path would inherit a login from the page's URL, which fetch refuses.
  const response = await fetch(location.origin + path, options).catch((error: unknown) => {
    options?.signal?.throwIfAborted();
    throw new Error('firstflight does not answer. Is it still running?', { cause: error });
  });
  if (response.ok) return response;
  const { error, hint } = (await response.json().catch(() => ({}))) as { error?: string; hint?: string };
  throw new Error([error ?? `The server answered with status ${response.status}.`, hint].filter(Boolean).join('\n'));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
