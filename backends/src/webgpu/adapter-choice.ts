// `--adapter` and `--driver`, which reach each backend's process through its environment.
import type { Flags } from '@opdiff/harness/shell';
import { DRIVER_VARIABLES } from './drivers.ts';

export const ADAPTER_VARIABLE = 'OPDIFF_ADAPTER';

/** Lower case, with a dash between words, as Dawn names devices. */
function plain(name: string): string {
  return (name.toLowerCase().match(/[a-z0-9]+/g) ?? []).join('-');
}

/** Its name for `--adapter`. Versions are left out, so that a command still works after an update of the driver. */
export function shortName({ info }: GPUAdapter): string {
  const name = plain(info.device || info.description || info.vendor);
  return name.replace(/^swiftshader.*/, 'swiftshader').replace(/^llvmpipe.*?(-\d+-bits)?$/, 'llvmpipe$1');
}

export function wantedAdapter(): string | undefined {
  return process.env[ADAPTER_VARIABLE] || undefined;
}

export function isWanted(adapter: GPUAdapter): boolean {
  const { vendor, device, description } = adapter.info;
  const wanted = plain(wantedAdapter() ?? '').replace('lavapipe', 'llvmpipe');
  return plain(`${shortName(adapter)} ${vendor} ${device} ${description}`).includes(wanted);
}

/** lavapipe's name has the width of its vectors, which is a setting, and decides its subgroup size. */
export function settingsOfWanted(): Record<string, string> {
  const bits = /(\d+)-bits/.exec(plain(wantedAdapter() ?? ''))?.[1];
  return bits === undefined ? {} : { LP_NATIVE_VECTOR_WIDTH: bits };
}

/** The flags with which another command gets this adapter. */
export function flagsFor(adapter: GPUAdapter): Flags {
  const driver = DRIVER_VARIABLES.map((name) => process.env[name]).find(Boolean);
  return { adapter: shortName(adapter) || undefined, driver };
}
