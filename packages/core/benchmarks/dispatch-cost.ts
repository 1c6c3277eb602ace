// Splits the cost of one WebGPU dispatch that does next to nothing into its parts, on this machine's adapter.
// Usage: npm run benchmark:dispatch
import { adapterName } from '@opdiff/backends/webgpu/connection';
import { openDawn } from '@opdiff/backends/webgpu/dawn';
import { median } from '@opdiff/harness/bench/sample';

const DISPATCHES = 500;
const ROUNDS = 41;
const INCREMENT = /* wgsl */ `
@group(0) @binding(0) var<storage, read> source: u32;
@group(0) @binding(1) var<storage, read_write> result: u32;

@compute @workgroup_size(1)
fn main() { result = source + 1; }`;

const adapter = await (await openDawn()).requestAdapter({ powerPreference: 'high-performance' });
if (adapter === null) throw new Error('there is no adapter');
const device = await adapter.requestDevice();
const module = device.createShaderModule({ code: INCREMENT });
const pipeline = device.createComputePipeline({ layout: 'auto', compute: { module } });

/** Each dispatch reads what the one before it wrote, as in a decode step. */
function chainOfBindGroups(): GPUBindGroup[] {
  const buffers = [0, 1].map(() => device.createBuffer({ size: 4, usage: GPUBufferUsage.STORAGE }));
  return Array.from({ length: DISPATCHES }, (_, index) => {
    const entries = [0, 1].map((binding) => ({ binding, resource: { buffer: buffers[(index + binding) % 2] } }));
    return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  });
}

function encode(bindGroups: readonly GPUBindGroup[]): GPUCommandBuffer {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  for (const bindGroup of bindGroups) {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(1);
  }
  pass.end();
  return encoder.finish();
}

/** In milliseconds. */
async function timeRound(bindGroups: readonly GPUBindGroup[]): Promise<Record<string, number>> {
  const start = performance.now();
  const commands = encode(bindGroups);
  const encoded = performance.now();
  device.queue.submit([commands]);
  const submitted = performance.now();
  await device.queue.onSubmittedWorkDone();
  return { encoding: encoded - start, submitting: submitted - encoded, running: performance.now() - submitted };
}

const chain = chainOfBindGroups();
const rounds: Record<string, number>[] = [];
while (rounds.length < ROUNDS) rounds.push(await timeRound(chain));
console.log(`${adapterName(adapter)}: the median of ${ROUNDS} passes of ${DISPATCHES} dependent dispatches`);
for (const part of Object.keys(rounds[0])) {
  const microseconds = (1000 * median(rounds.map((round) => round[part]))) / DISPATCHES;
  console.log(`  ${part}: ${microseconds.toFixed(2)} µs a dispatch`);
}
device.destroy();
process.exit(0);
