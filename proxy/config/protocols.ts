// Where Envoy's HTTP defaults would refuse or change what nginx passes.
import { extension, type Message } from './model.ts';

/** Envoy's default is 100, and over HTTP/2 a browser sends each cookie as a header of its own. */
export const mostHeaders = 2000;
export const mostRequestHeadersKb = 128;
/** The size is the most that Chromium takes. */
export const responseLimits = { max_headers_count: mostHeaders, max_response_headers_kb: 256 };

/** Towards visitors and towards the site. */
export const http1Options: Message = {
  enable_trailers: true,
  // Names are meant to be read in any case, but old clients and sites do not all know.
  header_key_format: {
    stateful_formatter: extension(
      'preserve_case',
      'http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig',
      {
        forward_reason_phrase: true,
      },
    ),
  },
};

/** Many visitors share a connection to the site, and a slow one can hold only its stream's window of it. */
export const siteHttp2Options: Message = {
  max_concurrent_streams: 100,
  initial_stream_window_size: 256 << 10,
  initial_connection_window_size: 32 << 20,
};

export const protocolFlags = {
  // A `#` in the request's target is cut off, and not answered with 400.
  'envoy.reloadable_features.http_reject_path_with_fragment': false,
  // For `anyBut`.
  're2.max_program_size.error_level': 20_000,
};

/** A pattern for every text but these, in any case. RE2 has no negation, so it lists each way to differ. */
export function anyBut(words: readonly string[]): string {
  const literal = (character: string): string => character.replace(/\W/, '\\$&');
  function differing(rests: readonly string[]): string {
    const firsts = [...new Set(rests.flatMap((rest) => rest[0] ?? []))];
    const following = (first: string): string[] =>
      rests.filter((rest) => rest[0] === first).map((rest) => rest.slice(1));
    const ways = [
      firsts.length > 0 ? `[^${firsts.map(literal).join('')}].*` : '.+',
      ...firsts.map((first) => `${literal(first)}${differing(following(first))}`),
    ];
    return `(?:${ways.join('|')})${rests.includes('') ? '' : '?'}`;
  }
  return `(?i)${differing(words.map((word) => word.toLowerCase()))}`;
}
