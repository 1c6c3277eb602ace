import { GpuBuffers } from './buffers.ts';
import type { Hardware, SubgroupMatrices } from './builtin.ts';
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

/** Dawn's addition to an adapter's info. */
type MatrixConfig = Readonly<Record<'componentType' | 'resultComponentType', string> & Record<'M' | 'N' | 'K', number>>;

function subgroupMatrices({ adapter: { info }, device }: Connection): SubgroupMatrices | undefined {
  const { subgroupMinSize: subgroupSize, subgroupMaxSize } = info;
  if (!device.features.has('chromium-experimental-subgroup-matrix')) return undefined;
  // A tile is four subgroups, each with a fixed part, in the 256 invocations that every workgroup may have.
  if (subgroupSize === undefined || subgroupSize !== subgroupMaxSize || subgroupSize > 64) return undefined;
  const configs: MatrixConfig[] = [...(Reflect.get(info, 'subgroupMatrixConfigs') ?? [])];
  const usable = configs.filter((config) => config.componentType === 'f16' && config.resultComponentType === 'f32');
  const side = [16, 8].find((size) => usable.some(({ M, N, K }) => M === size && N === size && K === size));
  return side === undefined ? undefined : { side, subgroupSize };
}

export function createMachine(connection: Connection, options: MachineOptions): GpuState {
  const { device, adapter } = connection;
  const commands = new CommandStream(device, isSoftware(adapter));
  const teamwork = options.teamwork ?? defaultTeamwork(connection);
  const nativeF16 = teamwork === 'subgroups' && device.features.has('shader-f16');
  const hardware: Hardware = {
    teamwork,
    nativeF16,
    matrices: nativeF16 ? subgroupMatrices(connection) : undefined,
    subgroupSize: adapter.info.subgroupMinSize ?? 1,
    bindingBytes: options.bindingBytes ?? device.limits.maxStorageBufferBindingSize,
    scratchBytes: device.limits.maxStorageBufferBindingSize,
    workgroupBytes: device.limits.maxComputeWorkgroupStorageSize,
  };
  return { ...connection, commands, buffers: new GpuBuffers(device, commands), hardware, pipelines: new Map() };
}
