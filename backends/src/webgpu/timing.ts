import { isSoftware } from './connection.ts';
import type { GpuState } from './machine.ts';

const TIMESTAMP_BYTES = 8;
const NANOSECONDS_PER_MS = 1e6;

/**
 * The milliseconds that the device spends from the start of the work that `encode` queues to its end, or nothing if
 * its timestamps do not say. Then the work may or may not have run.
 */
export async function timeOnDevice(
  { device, commands, buffers }: GpuState,
  encode: () => Promise<void>,
): Promise<number | undefined> {
  if (!device.features.has('timestamp-query')) return undefined;
  const querySet = device.createQuerySet({ type: 'timestamp', count: 2 });
  const usage = GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC;
  const stamps = device.createBuffer({ size: 2 * TIMESTAMP_BYTES, usage });
  const stamp = (endOfPassWriteIndex: number): void => {
    commands.encoder().beginComputePass({ timestampWrites: { querySet, endOfPassWriteIndex } }).end();
  };
  try {
    stamp(0);
    await encode();
    stamp(1);
    commands.encoder().resolveQuerySet(querySet, 0, 2, stamps, 0);
    const [start, end] = new BigUint64Array((await buffers.download(stamps, 0, stamps.size)).buffer);
    // Metal leaves the timestamps of a pass without a dispatch at zero.
    return start > 0n && end > start ? Number(end - start) / NANOSECONDS_PER_MS : undefined;
  } finally {
    commands.submit();
    querySet.destroy();
    stamps.destroy();
  }
}

const LANES = 256;
const VEC4_BYTES = 16;
/** Workgroups on the first axis. */
const ACROSS = 1024;

/** Random words, because a GPU may compress memory that holds zeros. */
const SHADER = /* wgsl */ `
@group(0) @binding(0) var<storage, read> source: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> result: array<vec4u>;

@compute @workgroup_size(${LANES})
fn copy(@builtin(global_invocation_id) id: vec3u) {
  let index = id.y * ${ACROSS * LANES} + id.x;
  if (index < arrayLength(&result)) { result[index] = source[index]; }
}

@compute @workgroup_size(${LANES})
fn scramble(@builtin(global_invocation_id) id: vec3u) {
  let index = id.y * ${ACROSS * LANES} + id.x;
  if (index < arrayLength(&result)) { result[index] = source[index] ^ ((4 * index + vec4u(0, 1, 2, 3)) * 0x9e3779b9u); }
}`;

type Encode = (encoder: GPUCommandEncoder) => void;

function byShader(device: GPUDevice, entryPoint: string, from: GPUBuffer, to: GPUBuffer): Encode {
  const module = device.createShaderModule({ code: SHADER });
  const pipeline = device.createComputePipeline({ layout: 'auto', compute: { module, entryPoint } });
  const entries = [from, to].map((buffer, binding) => ({ binding, resource: { buffer } }));
  const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  return (encoder) => {
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(ACROSS, Math.ceil(to.size / (ACROSS * LANES * VEC4_BYTES)));
    pass.end();
  };
}

async function timeEncoded(machine: GpuState, encode: Encode, runs: number, target: GPUBuffer): Promise<number> {
  const { commands, buffers } = machine;
  const encodeAll = async (): Promise<void> => {
    for (let run = 0; run < runs; run++) encode(commands.encoder());
  };
  encode(commands.encoder());
  await buffers.download(target, 0, 4);
  const own = await timeOnDevice(machine, encodeAll);
  if (own !== undefined) return own;
  const start = performance.now();
  await encodeAll();
  await buffers.download(target, 0, 4);
  return performance.now() - start;
}

/** Milliseconds for that many copies, by the copy command or by a shader: which is faster depends on the GPU. */
export async function timeCopies(machine: GpuState, bytes: number, runs: number): Promise<number> {
  const { device, adapter, commands } = machine;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const [source, target] = [0, 1].map(() => device.createBuffer({ size: bytes, usage }));
  const ways: Encode[] = [(encoder) => encoder.copyBufferToBuffer(source, 0, target, 0, bytes)];
  try {
    // In software the command is a memcpy, which no shader beats.
    if (!isSoftware(adapter) && bytes <= device.limits.maxStorageBufferBindingSize) {
      byShader(device, 'scramble', target, source)(commands.encoder());
      ways.push(byShader(device, 'copy', source, target));
    }
    let fastest = Infinity;
    for (const way of ways) fastest = Math.min(fastest, await timeEncoded(machine, way, runs, target));
    return fastest;
  } finally {
    commands.submit();
    source.destroy();
    target.destroy();
  }
}
