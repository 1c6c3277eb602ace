/** Holds commands back until something needs their result, so that a run and the read after it are one submission. */
export class CommandStream {
  /** Counts submissions, so that a program can tell whether its last run is still held back. */
  submissions = 0;
  private readonly device: GPUDevice;
  private openEncoder: GPUCommandEncoder | undefined;
  private openPass: GPUComputePassEncoder | undefined;

  constructor(device: GPUDevice) {
    this.device = device;
  }

  encoder(): GPUCommandEncoder {
    this.openPass?.end();
    this.openPass = undefined;
    this.openEncoder ??= this.device.createCommandEncoder();
    return this.openEncoder;
  }

  pass(): GPUComputePassEncoder {
    this.openPass ??= this.encoder().beginComputePass();
    return this.openPass;
  }

  /** Queue writes overtake whatever is held back, so that goes first. */
  write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    this.submit();
    this.device.queue.writeBuffer(buffer, offset, bytes as Uint8Array<ArrayBuffer>);
  }

  submit(): void {
    if (this.openEncoder === undefined) return;
    const commands = this.encoder().finish();
    this.openEncoder = undefined;
    this.submissions++;
    this.device.queue.submit([commands]);
  }
}
