import type { EngineSequence } from 'opdiff';

export const HIDDEN = 32;
export const VOCAB = 64;

const FRAME = -1;

export interface Loaded {
  readonly device: GPUDevice;
  readonly pipeline: GPUComputePipeline;
  readonly weights: GPUBuffer;
  readonly capacity: number;
}

/** All of its buffers and its bind group are made once, so that a token creates nothing. */
export class Sequence implements EngineSequence {
  length = 0;
  private readonly loaded: Loaded;
  private readonly words = new Int32Array(2 + HIDDEN);
  private readonly frame = new Float32Array(this.words.buffer, 8);
  private readonly input: GPUBuffer;
  private readonly state: GPUBuffer;
  private readonly output: GPUBuffer;
  private readonly staging: GPUBuffer;
  private readonly captured: GPUBindGroup;

  constructor(loaded: Loaded) {
    const { device, capacity } = loaded;
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const storage = (size: number): GPUBuffer => device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
    this.loaded = loaded;
    this.input = storage(this.words.byteLength);
    this.state = storage(4 * HIDDEN * (1 + capacity));
    this.output = storage(4 * (1 + VOCAB));
    this.staging = device.createBuffer({ size: this.state.size + this.output.size, usage: MAP_READ | COPY_DST });
    this.captured = this.bind();
  }

  prefill(tokens: readonly number[]): Promise<Float32Array> {
    this.checkRoom(tokens.length);
    for (const token of tokens) this.submit(this.encode(token));
    return this.readLogits();
  }

  prefillFrames(frames: Float32Array): Promise<Float32Array> {
    this.checkRoom(frames.length / HIDDEN);
    for (let start = 0; start < frames.length; start += HIDDEN) {
      this.frame.set(frames.subarray(start, start + HIDDEN));
      this.submit(this.encode(FRAME));
    }
    return this.readLogits();
  }

  step(token: number): Promise<Float32Array> {
    return this.readLogits(this.encode(token));
  }

  directStep(token: number): Promise<Float32Array> {
    return this.readLogits(this.encode(token, this.bind()));
  }

  async greedy(token: number): Promise<number> {
    const choice = await this.read(this.output, 0, 4, this.encode(token));
    return new Uint32Array(choice)[0];
  }

  async readState(): Promise<Record<string, Float32Array>> {
    return { state: new Float32Array(await this.read(this.state, 0, this.state.size)) };
  }

  reset(): void {
    const encoder = this.loaded.device.createCommandEncoder();
    encoder.clearBuffer(this.state);
    this.submit(encoder);
    this.length = 0;
  }

  dispose(): void {
    for (const buffer of [this.input, this.state, this.output, this.staging]) buffer.destroy();
  }

  private checkRoom(count: number): void {
    if (this.length + count > this.loaded.capacity) throw new Error(`the cache is full at ${this.loaded.capacity}`);
  }

  private bind(): GPUBindGroup {
    const { device, pipeline, weights } = this.loaded;
    const buffers = [weights, this.input, this.state, this.output];
    const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
    return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  }

  /** The commands for the next position. Submit them before encoding another, which overwrites the input. */
  private encode(token: number, bindGroup = this.captured): GPUCommandEncoder {
    const { device, pipeline } = this.loaded;
    this.checkRoom(1);
    this.words[0] = this.length++;
    this.words[1] = token;
    device.queue.writeBuffer(this.input, 0, this.words);
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(1);
    pass.end();
    return encoder;
  }

  private submit(encoder: GPUCommandEncoder): void {
    this.loaded.device.queue.submit([encoder.finish()]);
  }

  private async readLogits(encoder?: GPUCommandEncoder): Promise<Float32Array> {
    return new Float32Array(await this.read(this.output, 4, 4 * VOCAB, encoder));
  }

  /** The copy joins the commands that came before it, in one submission. */
  private async read(
    source: GPUBuffer,
    offset: number,
    size: number,
    encoder = this.loaded.device.createCommandEncoder(),
  ): Promise<ArrayBuffer> {
    encoder.copyBufferToBuffer(source, offset, this.staging, 0, size);
    this.submit(encoder);
    await this.staging.mapAsync(GPUMapMode.READ, 0, size);
    const bytes = this.staging.getMappedRange(0, size).slice(0);
    this.staging.unmap();
    return bytes;
  }
}
