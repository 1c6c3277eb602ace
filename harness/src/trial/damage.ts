import { elementName } from '../compare.ts';
import { BLOCKS, elementCount, isQuant, roundUp } from '../dtype.ts';
import { tensorOfBytes, valuesOf } from '../tensor.ts';
import { spanOf } from '../view.ts';
import { guardRanges, type PlacedOperand } from './memory.ts';

export type DamageKind = 'write-past-the-end' | 'write-before-the-start' | 'write-into-padding' | 'input-changed';

/** A write to memory that the op must leave alone. */
export interface Damage {
  readonly kind: DamageKind;
  readonly operand: string;
  readonly reason: string;
}

export const DAMAGE_DIAGNOSES: Readonly<Record<DamageKind, string>> = {
  'write-past-the-end': 'a missing tail check: the kernel writes past the end of an operand',
  'write-before-the-start': "a wrong or ignored offset: the kernel writes before an operand's start",
  'write-into-padding': 'a wrong row stride or a missing tail check: the kernel writes between the rows',
  'input-changed': 'an input used as scratch space, or bound in place of an output',
};

/** The first byte from `start` on at which the two differ, or their length. */
export function firstDifference(a: Uint8Array, b: Uint8Array, start = 0): number {
  let index = start;
  if (start === 0 && a.byteOffset % 4 === 0 && b.byteOffset % 4 === 0) {
    const wordsOfA = new Int32Array(a.buffer, a.byteOffset, a.length >>> 2);
    const wordsOfB = new Int32Array(b.buffer, b.byteOffset, a.length >>> 2);
    let word = 0;
    while (word < wordsOfA.length && wordsOfA[word] === wordsOfB[word]) word++;
    index = 4 * word;
  }
  while (index < a.length && a[index] === b[index]) index++;
  return index;
}

/** A device may hand back a NaN with other bits than it was given. */
function bothNaN({ dtype }: PlacedOperand, before: Uint8Array, after: Uint8Array, byte: number): boolean {
  if (isQuant(dtype)) return false;
  const size = BLOCKS[dtype].bytes;
  const start = byte - (byte % size);
  const holdsNaN = (bytes: Uint8Array): boolean =>
    Number.isNaN(valuesOf(tensorOfBytes(dtype, [1], bytes.subarray(start, start + size)))[0]);
  return holdsNaN(before) && holdsNaN(after);
}

function damageAt(operand: PlacedOperand, byte: number): Omit<Damage, 'operand'> {
  const { name, dtype, shape, offset, rowStride } = operand;
  const element = Math.floor((byte - offset) / BLOCKS[dtype].bytes) * BLOCKS[dtype].elements;
  if (byte < offset) {
    return { kind: 'write-before-the-start', reason: `wrote before the start of ${name}, at element ${element}` };
  }
  if (byte >= offset + spanOf(operand)) {
    const reason = `wrote past the end of ${name}: element ${element}, of ${elementCount(shape)}`;
    return { kind: 'write-past-the-end', reason };
  }
  const length = shape.at(-1) ?? 1;
  const row = Math.floor(element / (rowStride ?? length));
  const column = element % (rowStride ?? length);
  if (column >= length) {
    return { kind: 'write-into-padding', reason: `wrote into the padding after row ${row} of ${name}` };
  }
  return { kind: 'input-changed', reason: `changed the input ${elementName(name, row * length + column, shape)}` };
}

/**
 * Compares `after`, which was read from byte `start` of the operand's buffer, with what was written there. It gives the
 * first damage before the operand, within it and after it.
 */
export function findDamage(operand: PlacedOperand, after: Uint8Array, start: number): Damage[] {
  const before = operand.image.subarray(start, start + after.length);
  const edges = [operand.offset, operand.offset + spanOf(operand)].map((edge) => edge - start);
  const found: Damage[] = [];
  for (let byte = firstDifference(before, after); byte < after.length; ) {
    const isDamage = !bothNaN(operand, before, after, byte);
    if (isDamage) found.push({ ...damageAt(operand, start + byte), operand: operand.name });
    byte = firstDifference(before, after, isDamage ? (edges.find((edge) => edge > byte) ?? after.length) : byte + 1);
  }
  return found;
}

export function findGuardDamage(operand: PlacedOperand, image: Uint8Array): Damage[] {
  return guardRanges(operand).flatMap(({ start, end }, index, ranges) => {
    // GPUs store whole words, so the half word after an odd number of f16 is the output's own.
    const first = index === ranges.length - 1 ? roundUp(start, 4) : start;
    return findDamage(operand, image.subarray(first, end), first);
  });
}
