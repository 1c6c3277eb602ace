import type { Machine } from './machine.ts';

const TIMESTAMP_BYTES = 8;
const NANOSECONDS_PER_MS = 1e6;

/** The milliseconds that the device spends from the start of the work that `encode` queues to its end. */
export async function timeOnDevice(
  { device, commands, buffers }: Machine,
  encode: () => Promise<void>,
): Promise<number> {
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
    return Number(end - start) / NANOSECONDS_PER_MS;
  } finally {
    commands.submit();
    querySet.destroy();
    stamps.destroy();
  }
}
