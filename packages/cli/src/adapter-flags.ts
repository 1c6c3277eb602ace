import { ADAPTER_VARIABLE, DRIVER_VARIABLES, UsageError } from '@opdiff/core/commands/front';
import type { Command } from 'commander';

interface AdapterFlags {
  readonly adapter?: string;
  readonly driver?: string;
  readonly browser?: boolean;
}

/** Every process that the command starts inherits the choice. */
function choose({ adapter, driver, browser }: AdapterFlags): void {
  if (browser && (adapter ?? driver) !== undefined) {
    throw new UsageError('under --browser, Chromium picks the adapter: leave out --adapter and --driver');
  }
  if (adapter !== undefined) process.env[ADAPTER_VARIABLE] = adapter;
  if (driver !== undefined) for (const name of DRIVER_VARIABLES) process.env[name] = driver;
}

export function addAdapterOptions(command: Command): Command {
  return command
    .option('--adapter <name>', 'the WebGPU adapter, by part of its name, such as swiftshader or llvmpipe')
    .option('--driver <manifest>', 'the Vulkan driver for WebGPU, as in VK_ICD_FILENAMES')
    .hook('preAction', () => choose(command.opts()));
}
