import { DeviceLost, messageOf } from '@opdiff/harness/errors';

/** Dawn's words for the use of an object whose creation failed. They do not repeat why it failed. */
const CONSEQUENCE = /\[Invalid \w+[^\]]*\] is invalid/;
const LASTING_OBJECT = /Create(ShaderModule|\w*Pipeline\w*|BindGroupLayout)/;
const MAX_MESSAGES = 3;

/** Collects a device's errors until a promise can carry them. */
export class ErrorLog {
  private fresh: string[] = [];
  /** Failed shaders and pipelines outlive the case that made them, or come from `setup`. */
  private readonly lasting = new Set<string>();
  private loss: string | undefined;

  constructor(device: GPUDevice) {
    device.addEventListener('uncapturederror', (event) => {
      event.preventDefault();
      this.add(event.error.message.trim());
    });
    void device.lost.then(({ reason, message }) => {
      this.loss = `the WebGPU device was lost (${reason}): ${message.trim()}`;
    });
  }

  private add(message: string): void {
    this.fresh.push(message);
    if (LASTING_OBJECT.test(message) && !CONSEQUENCE.test(message)) this.lasting.add(message);
  }

  /** Keeps what has gone wrong so far only as the cause of later errors. */
  setAside(): void {
    for (const message of this.fresh) if (!CONSEQUENCE.test(message)) this.lasting.add(message);
    this.fresh = [];
  }

  /** Throws what has gone wrong since the last check. */
  check(): void {
    if (this.loss !== undefined || this.fresh.length > 0) throw this.take();
  }

  /** An exception, joined with the device's errors that may have led to it. */
  async explain(error: unknown): Promise<unknown> {
    // A lost device rejects pending promises before it says that it is lost.
    await new Promise((resolve) => setTimeout(resolve));
    const message = messageOf(error);
    if (this.loss === undefined && this.fresh.length === 0 && !CONSEQUENCE.test(message)) return error;
    this.fresh.push(message);
    return this.take();
  }

  private take(): Error {
    if (this.loss !== undefined) return new DeviceLost(this.loss);
    const messages = [...new Set(this.fresh)];
    this.fresh = [];
    const causes = messages.filter((message) => !CONSEQUENCE.test(message));
    const told = causes.length > 0 ? causes : [...[...this.lasting].slice(1 - MAX_MESSAGES), messages[0]];
    return new Error(told.slice(0, MAX_MESSAGES).join('\n'));
  }
}
