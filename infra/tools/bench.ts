// The programs behind `bench`.
import { debianTool } from './debian.ts';
import { cargoTool } from './toolchains.ts';

export const loadGenerator = cargoTool('load', 'bench/load', 'firstflight-load');

/** Only Apache's binaries: the package `apache2` would also start a server on port 80. */
export const apache = debianTool('apache', ['apache2-bin'], ['apache2']);
export const boringssl = debianTool('bssl', ['android-boringssl'], ['bssl', 'bssl-tool']);
export const taskset = debianTool('taskset', ['util-linux']);
export const wrk = debianTool('wrk', ['wrk']);
