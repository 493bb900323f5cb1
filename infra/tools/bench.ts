// The programs behind `bench`.
import { cargoTool } from './toolchains.ts';

export const loadGenerator = cargoTool('load', 'probes/load', 'firstflight-load');
