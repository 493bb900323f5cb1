// The library has no types of its own. These are the parts in use.
declare module 'ua-parser-js' {
  export default class UAParser {
    constructor(userAgent: string);
    getBrowser(): { name?: string; version?: string };
    getOS(): { name?: string };
    getDevice(): { type?: string };
  }
}
