import type { UsageError } from '@opdiff/harness/errors';
import { type InputFile, MAX_HEADER_BYTES } from '../input-file.ts';
import { VALUE_TYPES, type ValueType } from './types.ts';

const WINDOW_BYTES = 2 ** 20;
/** In all lists together. The largest vocabularies, with their merges and scores, need a tenth of this. */
const MAX_ITEMS = 2 ** 24;
const MAX_ARRAY_DEPTH = 4;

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
    switch (type) {
      case 'u8':
        return this.take(1).readUInt8();
      case 'i8':
        return this.take(1).readInt8();
      case 'u16':
        return this.take(2).readUInt16LE();
      case 'i16':
        return this.take(2).readInt16LE();
      case 'u32':
        return this.u32();
      case 'i32':
        return this.take(4).readInt32LE();
      case 'u64':
        return this.u64();
      case 'i64':
        return Number(this.take(8).readBigInt64LE());
      case 'f32':
        return this.take(4).readFloatLE();
      case 'f64':
        return this.take(8).readDoubleLE();
      case 'bool':
        return this.take(1)[0] !== 0;
      case 'string':
        return this.string();
      case 'array':
        return this.array(depth + 1);
    }
  }

  private array(depth: number): unknown[] {
    if (depth > MAX_ARRAY_DEPTH) throw this.damaged(`nests arrays more than ${MAX_ARRAY_DEPTH} deep`);
    const type = this.valueType();
    const items: unknown[] = [];
    for (let left = this.count('items'); left > 0; left--) items.push(this.value(type, depth));
    return items;
  }
}
