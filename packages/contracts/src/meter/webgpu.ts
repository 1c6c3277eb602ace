import { Ledger } from './ledger.ts';
import type { DeviceMeter } from './meter.ts';

/** `GPUMapMode.READ` and `GPUBufferUsage.MAP_READ`. In Node those globals may be absent. */
const READ = 1;
const PIPELINE_MAKERS = ['Compute', 'Render'].flatMap((kind) => [
  `create${kind}Pipeline`,
  `create${kind}PipelineAsync`,
]);
const COMPUTE_LAUNCHES = ['dispatchWorkgroups', 'dispatchWorkgroupsIndirect'];
const RENDER_LAUNCHES = ['draw', 'drawIndexed', 'drawIndirect', 'drawIndexedIndirect', 'executeBundles'];

type Data = ArrayBuffer | (ArrayBufferView & { readonly BYTES_PER_ELEMENT?: number });

/** Offset and size count elements of a typed array, and bytes of anything else. */
function writtenBytes(data: Data, offset = 0, size?: number): number {
  const unit = ('BYTES_PER_ELEMENT' in data && data.BYTES_PER_ELEMENT) || 1;
  return size === undefined ? data.byteLength - offset * unit : size * unit;
}

/** Exact for the first level of formats such as `rgba16float`. Packed and depth formats count 4 bytes a texel. */
function textureBytes({ format, width, height, depthOrArrayLayers }: GPUTexture): number {
  const [, channels, bits] = /^([rgba]+)(8|16|32)[usf]/.exec(format) ?? [];
  const texel = channels === undefined ? 4 : (channels.length * Number(bits)) / 8;
  return texel * width * height * depthOrArrayLayers;
}

/** `copyBufferToBuffer` has a long form with offsets, and a short one without. */
function copyOf(source: GPUBuffer, rest: readonly unknown[]): { target: GPUBuffer; bytes: number } {
  const [offset, target, size] = typeof rest[0] === 'number' ? [rest[0], rest[1], rest[3]] : [0, rest[0], rest[1]];
  return { target: target as GPUBuffer, bytes: Number(size ?? source.size - offset) };
}

class GpuWatcher {
  readonly ledger = new Ledger();
  /** The bytes copied into each staging buffer since it was last mapped. */
  private readonly staged = new WeakMap<GPUBuffer, number>();

  constructor(device: GPUDevice) {
    const { ledger } = this;
    ledger.watch(device, {
      createBuffer: (buffer: GPUBuffer, { mappedAtCreation }: GPUBufferDescriptor) => {
        ledger.allocate(buffer, buffer.size);
        if (mappedAtCreation) ledger.upload(buffer.size);
        this.watchBuffer(buffer);
      },
      createTexture: (texture: GPUTexture) => {
        ledger.allocate(texture, textureBytes(texture));
        ledger.watch(texture, { destroy: () => this.destroyed(texture) });
      },
      createBindGroup: () => ledger.add('bind_groups'),
      createCommandEncoder: (encoder: GPUCommandEncoder) => this.watchEncoder(encoder),
      ...this.counting(PIPELINE_MAKERS, 'pipelines'),
    });
    ledger.watch(device.queue, {
      submit: () => ledger.add('submissions'),
      writeBuffer: (_: undefined, _buffer: GPUBuffer, _at: number, data: Data, offset?: number, size?: number) =>
        ledger.upload(writtenBytes(data, offset, size)),
      writeTexture: (_: undefined, _target: unknown, data: Data) => ledger.upload(data.byteLength),
    });
  }

  private counting(methods: readonly string[], counter: 'pipelines' | 'dispatches'): Record<string, () => void> {
    return Object.fromEntries(methods.map((method) => [method, () => this.ledger.add(counter)]));
  }

  private destroyed(memory: GPUBuffer | GPUTexture): void {
    this.ledger.free(memory);
    this.ledger.unwatch(memory);
  }

  /** A readback costs what was copied for it or what is mapped, whichever is more. */
  private watchBuffer(buffer: GPUBuffer): void {
    this.ledger.watch(buffer, {
      destroy: () => this.destroyed(buffer),
      mapAsync: (_: unknown, mode: number, offset = 0, size: number = buffer.size - offset) => {
        if (mode === READ) this.ledger.readback(Math.max(size, this.staged.get(buffer) ?? 0));
        else this.ledger.upload(size);
        this.staged.delete(buffer);
      },
    });
  }

  /** A staging buffer that is older than the meter is met here. */
  private stage(target: GPUBuffer, bytes: number): void {
    if ((target.usage & READ) === 0) return;
    if (!this.ledger.isWatching(target)) this.watchBuffer(target);
    this.staged.set(target, (this.staged.get(target) ?? 0) + bytes);
  }

  private watchEncoder(encoder: GPUCommandEncoder): void {
    const { ledger } = this;
    ledger.watchBriefly(encoder, {
      beginComputePass: (pass: object) => ledger.watchBriefly(pass, this.counting(COMPUTE_LAUNCHES, 'dispatches')),
      beginRenderPass: (pass: object) => ledger.watchBriefly(pass, this.counting(RENDER_LAUNCHES, 'dispatches')),
      copyBufferToBuffer: (_: undefined, source: GPUBuffer, ...rest: unknown[]) => {
        const { target, bytes } = copyOf(source, rest);
        this.stage(target, bytes);
      },
      copyTextureToBuffer: (_: undefined, _source: unknown, { buffer }: GPUTexelCopyBufferInfo) =>
        this.stage(buffer, 0),
    });
  }
}

/**
 * Counts what is done on this one device, its queue, its buffers and its encoders, from now until `stop`. Memory is
 * live until it is destroyed: the garbage collector's help does not count.
 */
export function meterGpuDevice(device: GPUDevice): DeviceMeter {
  return new GpuWatcher(device).ledger;
}
