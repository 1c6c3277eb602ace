import { type Variables, VIEW_ALIGNMENT } from '@opdiff/harness/device';
import { variableOf } from '../calls.ts';
import type { GpuState } from './machine.ts';
import type { Member } from './shader/assemble.ts';

const SLOT_WORDS = VIEW_ALIGNMENT / 4;

/** One uniform buffer with a slot for each of several dispatches. */
export class UniformSlots {
  private readonly machine: GpuState;
  private readonly buffer: GPUBuffer;
  private readonly words: Uint32Array<ArrayBuffer>;
  private readonly varyingWords: { readonly index: number; readonly name: string }[] = [];
  private filled = 0;
  /** The count of submissions when a run last used these values. */
  private usedAt = -1;

  constructor(machine: GpuState, slots: number) {
    this.machine = machine;
    this.words = new Uint32Array(slots * SLOT_WORDS);
    const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
    this.buffer = machine.device.createBuffer({ size: this.words.byteLength, usage });
  }

  add(members: readonly Member[], varying: readonly string[]): GPUBufferBinding {
    const start = this.filled++ * SLOT_WORDS;
    const reals = new Float32Array(this.words.buffer);
    members.forEach(({ name, type, value }, position) => {
      (type === 'f32' ? reals : this.words)[start + position] = value;
      if (varying.includes(name)) this.varyingWords.push({ index: start + position, name });
    });
    return { buffer: this.buffer, offset: start * 4, size: VIEW_ALIGNMENT };
  }

  upload(variables: Variables): void {
    const { device, commands } = this.machine;
    for (const { index, name } of this.varyingWords) this.words[index] = variableOf(variables, name);
    // An earlier run that is still held back would see the new values.
    if (this.usedAt === commands.submissions) commands.submit();
    device.queue.writeBuffer(this.buffer, 0, this.words);
    this.usedAt = commands.submissions;
  }

  destroy(): void {
    this.buffer.destroy();
  }
}
