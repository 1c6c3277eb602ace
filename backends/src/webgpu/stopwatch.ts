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
