/** Passes that write quant blocks. Their texels are words, which two blocks may share and a fragment writes whole. */
import { BLOCKS, byteLength, elementCount } from '@opdiff/harness/dtype';
import type { Fragment } from './glsl/natives.ts';
import { type Cube, type Pass, type Real, real, type Vector } from './pass.ts';
import type { Plan } from './plan.ts';
import { denseView, reshaped, type TextureView } from './view.ts';

/** The words that hold the bytes of a dense view. */
function wordsOf({ surface, offset }: TextureView, bytes: number): TextureView {
  return { ...denseView(surface, 'i32', [Math.ceil(bytes / 4)]), offset };
}

function packedWord(this: Fragment, bytes: Vector, count: number): number {
  const first = 4 * this.thread.x;
  let word = this.integer(0);
  for (let i = 0; i < 4; i++) {
    if (first + i < count) word = this.withBits(word, bytes[first + i], 8 * i, 8);
  }
  return word;
}

/** Stores bytes, which a dense view has as numbers. The rest of the last word is the output's own. */
export function packingPass(to: TextureView, bytes: TextureView): Pass {
  const count = elementCount(to.shape);
  return {
    output: wordsOf(to, count),
    kernel: packedWord as Pass['kernel'],
    values: [reshaped(bytes, [count]), count],
  };
}

function blockScale(this: Fragment, x: Cube, top: Real): number {
  let peak = 0;
  for (let i = 0; i < 32; i++) {
    const value = x[this.thread.z][this.thread.y][32 * this.thread.x + i];
    if (Math.abs(value) > Math.abs(peak)) peak = value;
  }
  return (top > 0 ? Math.abs(peak) : peak) / top;
}

/** Two bytes of a block: its scale, two codes of q8_0, or four of q4_0. */
function blockHalf(this: Fragment, x: Cube, scales: Cube, halves: number, isNibbles: boolean): number {
  const block = this.div(this.thread.x, halves);
  const pair = this.rem(this.thread.x, halves) - 1;
  const scale = scales[this.thread.z][this.thread.y][block];
  if (pair < 0) return this.halfBits(scale);
  const factor = scale === 0 ? 0 : 1 / scale;
  let bits = this.integer(0);
  for (let i = 0; i < 2; i++) {
    const at = 32 * block + 2 * pair + i;
    const steps = x[this.thread.z][this.thread.y][at] * factor;
    if (isNibbles) {
      const later = x[this.thread.z][this.thread.y][at + 16] * factor;
      bits = this.withBits(bits, Math.min(Math.floor(steps + 8.5), 15), 8 * i, 4);
      bits = this.withBits(bits, Math.min(Math.floor(later + 8.5), 15), 8 * i + 4, 4);
    } else {
      bits = this.withBits(bits, Math.floor(steps + 0.5), 8 * i, 8);
    }
  }
  return bits;
}

/** The word that a half goes to, or −1 if it has no slot or is not on this side of its word. */
function wordOfHalf(this: Fragment, slots: Vector, slotHalves: number, rowHalves: number, side: number): number {
  const slot = slots[this.thread.z];
  if (slot < 0) return -1;
  const at = slot * slotHalves + this.thread.y * rowHalves + this.thread.x;
  if (this.rem(at, 2) !== side) return -1;
  return this.div(at, 2);
}

function wordWithHalf(this: Fragment, words: Vector, places: Vector, halves: Vector, side: number): number {
  const place = places[this.thread.x];
  if (place < 0) return 0;
  return this.withBits(words[place], halves[this.thread.x], 16 * side, 16);
}

/** Quantizes `x[z]` into `to[slots[z]]`, unless that is −1. Both have three axes, and `to` is all of its operand. */
export function writeBlocks(plan: Plan, to: TextureView, x: TextureView, slots: TextureView): void {
  const type = to.dtype === 'q4_0' ? 'q4_0' : 'q8_0';
  const [depth, height, width] = x.shape;
  const halvesIn = (elements: number): number => byteLength(type, elements) / 2;
  const scales = plan.scratch('f32', [depth, height, width / 32]);
  const [halves, places] = [0, 1].map(() => plan.scratch('i32', [depth, height, halvesIn(width)]));
  plan.draw(scales, blockScale, x, real(type === 'q4_0' ? -8 : 127));
  plan.draw(halves, blockHalf, x, scales, BLOCKS[type].bytes / 2, type === 'q4_0');

  const words = wordsOf(to, 2 * halvesIn(elementCount(to.shape)));
  const count = elementCount(halves.shape);
  const [merged, list] = [plan.scratch('i32', [count]), reshaped(places, [count])];
  // The low halves of words first and then the high ones, so that no two points of a pass meet in one texel.
  for (const side of [0, 1]) {
    plan.draw(places, wordOfHalf, slots, halvesIn(to.strides[0]), halvesIn(to.strides[1]), side);
    plan.draw(merged, wordWithHalf, words, list, reshaped(halves, [count]), side);
    plan.copy(reshaped(words, [words.shape[0], 1, 1]), reshaped(merged, [count, 1, 1]), list);
  }
}
