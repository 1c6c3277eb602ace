import type { UsageError } from '@opdiff/harness/errors';
import { type InputFile, MAX_HEADER_BYTES } from '../input-file.ts';

const WINDOW_BYTES = 2 ** 20;
/** In all lists together. The largest vocabularies, with their merges and scores, need a tenth of this. */
const MAX_ITEMS = 2 ** 24;
const MAX_ARRAY_DEPTH = 4;

/** Metadata value types, in the order of their ids. */
const READERS = {
  u8: (cursor) => cursor.take(1).readUInt8(),
  i8: (cursor) => cursor.take(1).readInt8(),
  u16: (cursor) => cursor.take(2).readUInt16LE(),
  i16: (cursor) => cursor.take(2).readInt16LE(),
  u32: (cursor) => cursor.u32(),
  i32: (cursor) => cursor.take(4).readInt32LE(),
  f32: (cursor) => cursor.take(4).readFloatLE(),
  bool: (cursor) => cursor.take(1)[0] !== 0,
  string: (cursor) => cursor.string(),
  array: (cursor, depth) => cursor.array(depth + 1),
  u64: (cursor) => cursor.u64(),
  i64: (cursor) => Number(cursor.take(8).readBigInt64LE()),
  f64: (cursor) => cursor.take(8).readDoubleLE(),
} satisfies Record<string, (cursor: Cursor, depth: number) => unknown>;
export type ValueType = keyof typeof READERS;
export const VALUE_TYPES = Object.keys(READERS) as ValueType[];

/**
 * Walks a GGUF header. Every length and count is checked against the file before anything is allocated for it, which
 * is why this is not a library's parser: a damaged count must cost an error, not the machine's memory.
 */
export class Cursor {
  position = 0;
  /** What is being read, for errors. */
  subject = 'the header';
  private readonly file: InputFile;
  private window: Buffer = Buffer.alloc(0);
  private windowStart = 0;
  private itemsLeft = MAX_ITEMS;

  constructor(file: InputFile) {
    this.file = file;
  }

  damaged(problem: string): UsageError {
    return this.file.error(`${this.subject} ${problem}. The file is damaged: download or convert it again`);
  }

  take(length: number): Buffer {
    const end = this.position + length;
    if (end > this.file.size) throw this.file.truncated(this.subject, end);
    if (end > MAX_HEADER_BYTES) throw this.damaged(`ends past the limit of ${MAX_HEADER_BYTES} bytes for a header`);
    if (end > this.windowStart + this.window.length) {
      this.window = this.file.peek(this.position, Math.max(length, WINDOW_BYTES));
      this.windowStart = this.position;
    }
    const taken = this.window.subarray(this.position - this.windowStart, end - this.windowStart);
    this.position = end;
    return taken;
  }

  u32(): number {
    return this.take(4).readUInt32LE();
  }

  u64(): number {
    return Number(this.take(8).readBigUInt64LE());
  }

  string(): string {
    return this.take(this.u64()).toString();
  }

  /** The length of a list, each item of which takes a byte at least. */
  count(items: string): number {
    const count = this.u64();
    if (count > this.file.size - this.position) {
      throw this.file.truncated(`${this.subject}, with ${count} ${items},`, this.position + count);
    }
    if (count > this.itemsLeft) throw this.damaged(`claims ${count} ${items}`);
    this.itemsLeft -= count;
    return count;
  }

  valueType(): ValueType {
    const id = this.u32();
    if (id >= VALUE_TYPES.length) throw this.damaged(`has the unknown value type ${id}`);
    return VALUE_TYPES[id];
  }

  value(type: ValueType, depth = 0): unknown {
    return READERS[type](this, depth);
  }

  array(depth: number): unknown[] {
    if (depth > MAX_ARRAY_DEPTH) throw this.damaged(`nests arrays more than ${MAX_ARRAY_DEPTH} deep`);
    const type = this.valueType();
    const items: unknown[] = [];
    for (let left = this.count('items'); left > 0; left--) items.push(this.value(type, depth));
    return items;
  }
}
