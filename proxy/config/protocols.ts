// HTTP settings for the cases in which Envoy's defaults would reject or change what nginx passes.
import { extension, type Message } from './model.ts';

/** The limit on headers. Envoy's default is 100, but over HTTP/2 a browser sends each cookie as a header of its own. */
export const maxHeaders = 2000;
export const maxRequestHeadersKb = 128;
/** The limits on response headers. The size is the largest that Chromium accepts. */
export const responseLimits = { max_headers_count: maxHeaders, max_response_headers_kb: 256 };

/** The HTTP/1 options, both downstream and upstream. */
export const http1Options: Message = {
  enable_trailers: true,
  // Header names are case-insensitive, but some old clients and sites depend on their case.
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

/** The upstream HTTP/2 options. Visitors share a connection, and a slow one can fill only its own stream's window. */
export const siteHttp2Options: Message = {
  max_concurrent_streams: 100,
  initial_stream_window_size: 256 << 10,
  initial_connection_window_size: 32 << 20,
};

export const protocolFlags = {
  // A `#` in the request's target is cut off, and not answered with 400.
  'envoy.reloadable_features.http_reject_path_with_fragment': false,
  // The patterns of `anyBut` exceed the default limit.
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
