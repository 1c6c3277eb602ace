const sleeper = globalThis.SharedArrayBuffer && new Int32Array(new SharedArrayBuffer(4));

/** Each nap is this share of the time waited so far, so it adds little to any wait. */
const NAP_SHARE = 1 / 8;
const LONGEST_NAP_MS = 2;

/**
 * Dawn's Node binding polls without rest while a promise is pending, which takes a core from a software driver.
 * This sleeps between the polls. In a browser it does nothing.
 */
function napUntil(work: Promise<unknown>): Promise<unknown> {
  if (globalThis.process?.versions?.node === undefined) return work;
  const start = performance.now();
  const nap = (): void => {
    Atomics.wait(sleeper, 0, 0, Math.min(LONGEST_NAP_MS, (performance.now() - start) * NAP_SHARE));
    next = setImmediate(nap);
  };
  let next = setImmediate(nap);
  return work.finally(() => clearImmediate(next));
}

/** Holds commands back until something needs their result, so that a run and the read after it are one submission. */
export class CommandStream {
  /** Counts submissions, so that a program can tell whether its last run is still held back. */
  submissions = 0;
  /** Host work for the next time that the device is waited for. */
  whileWaiting: (() => void) | undefined;
  private readonly device: GPUDevice;
  private readonly software: boolean;
  private readonly finished: GPUCommandBuffer[] = [];
  private open: GPUCommandEncoder | undefined;

  constructor(device: GPUDevice, software: boolean) {
    this.software = software;
    this.device = device;
  }

  encoder(): GPUCommandEncoder {
    this.open ??= this.device.createCommandEncoder();
    return this.open;
  }

  append(commands: GPUCommandBuffer): void {
    this.finish();
    this.finished.push(commands);
  }

  /** Queue writes overtake whatever is held back, so that goes first. */
  write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    this.submit();
    this.device.queue.writeBuffer(buffer, offset, bytes as Uint8Array<ArrayBuffer>);
  }

  submit(): void {
    this.finish();
    if (this.finished.length === 0) return;
    this.submissions++;
    this.device.queue.submit(this.finished.splice(0));
  }

  /** Submits, and waits until the start of the buffer can be read. */
  map(staging: GPUBuffer, length: number): Promise<unknown> {
    this.submit();
    const mapped = staging.mapAsync(GPUMapMode.READ, 0, length);
    this.whileWaiting?.();
    this.whileWaiting = undefined;
    return this.software ? napUntil(mapped) : mapped;
  }

  private finish(): void {
    if (this.open !== undefined) this.finished.push(this.open.finish());
    this.open = undefined;
  }
}
