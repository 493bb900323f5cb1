/** Fetches a path of the API. Throws the server's own message if it refuses. The deadline covers the body too. */
export async function call(path: string, options: RequestInit, deadlineMs: number): Promise<Response> {
  const signal = AbortSignal.any([AbortSignal.timeout(deadlineMs), ...(options.signal ? [options.signal] : [])]);
  // A relative path would inherit a login from the page's URL, which fetch refuses.
  const response = await fetch(location.origin + path, { ...options, signal }).catch((error: unknown) => {
    options.signal?.throwIfAborted();
    throw new Error('firstflight does not answer. Is it still running?', { cause: error });
  });
  if (response.ok) return response;
  const { error, hint } = (await response.json().catch(() => ({}))) as { error?: string; hint?: string };
  throw new Error([error ?? `The server answered with status ${response.status}.`, hint].filter(Boolean).join('\n'));
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
