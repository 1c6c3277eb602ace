import { GpuBuffers } from './buffers.ts';
import type { Hardware } from './builtin.ts';
import { CommandStream } from './commands.ts';
import { type Connection, isSoftware } from './connection.ts';
import type { Teamwork } from './shader/team.ts';

/** All that the programs of one device share. */
export interface GpuState extends Connection {
  readonly commands: CommandStream;
  readonly buffers: GpuBuffers;
  readonly hardware: Hardware;
  /** The built-in kernels' pipelines, by their source. */
  readonly pipelines: Map<string, { readonly pipeline: GPUComputePipeline; readonly layout: GPUBindGroupLayout }>;
}

export interface MachineOptions {
  /** How built-in kernels share a row among invocations. Default: the fastest way that the adapter has. */
  readonly teamwork?: Teamwork;
  /** Built-in kernels bind at most this much of a matrix at once. Default: the device's limit. */
  readonly bindingBytes?: number;
}

function defaultTeamwork({ gpu, adapter }: Connection): Teamwork {
  const environment = globalThis.process?.env ?? {};
  if (environment.OPDIFF_WEBGPU_PORTABLE === '1') return 'barriers';
  // A software driver switches threads at each barrier, which costs more than the arithmetic.
  if (isSoftware(adapter) && environment.OPDIFF_WEBGPU_SUBGROUPS !== '1') return 'solo';
  return adapter.features.has('subgroups') && gpu.wgslLanguageFeatures.has('subgroup_id') ? 'subgroups' : 'barriers';
}

export function createMachine(connection: Connection, options: MachineOptions): GpuState {
  const { device, adapter } = connection;
  const commands = new CommandStream(device, isSoftware(adapter));
  const teamwork = options.teamwork ?? defaultTeamwork(connection);
  const hardware: Hardware = {
    teamwork,
    nativeF16: teamwork === 'subgroups' && device.features.has('shader-f16'),
    subgroupSize: adapter.info.subgroupMinSize ?? 1,
    bindingBytes: options.bindingBytes ?? device.limits.maxStorageBufferBindingSize,
  };
  return { ...connection, commands, buffers: new GpuBuffers(device, commands), hardware, pipelines: new Map() };
}
