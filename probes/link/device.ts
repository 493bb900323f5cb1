import { CheckError, InputError } from '../../model/errors.ts';
import { type DeviceProfile, type Throttle, throttle } from './throttle.ts';

export type { DeviceProfile, Throttle };

export const slowPhone: DeviceProfile = { name: 'slow-phone', cpuPercent: 25 };

/** Undefined for the machine as it is. */
export function resolveDevice(name: string): DeviceProfile | undefined {
  if (name === 'real' || name === 'none') return undefined;
  if (name === slowPhone.name) return slowPhone;
  throw new InputError(`there is no device named ${name}; the devices are real, ${slowPhone.name}`);
}

/** Where cgroups are not writable, says so and gives undefined. The caller then measures this machine, as such. */
export async function tryThrottle(
  device: DeviceProfile,
  pid: number,
  progress: (message: string) => void,
): Promise<Throttle | undefined> {
  try {
    return await throttle(device, pid);
  } catch (error) {
    if (!(error instanceof CheckError)) throw error;
    progress(`Measuring at full speed, not as ${device.name}: ${error.message}. That takes a writable cgroup.`);
    return undefined;
  }
}
