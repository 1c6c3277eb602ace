function hashText(text: string, start: number): number {
  let hash = start;
  for (let i = 0; i < text.length; i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    hash ^= hash >>> 15;
  }
  return hash | 0;
}

/**
 * Random numbers by index. Draw `i` is an integer hash of the stream's name and `i`, so it is the same on every
 * machine and in any order. Stored case ids depend on these bits: never change them.
 */
export class Stream {
  readonly name: string;
  private readonly firstKey: number;
  private readonly secondKey: number;

  constructor(name: string) {
    this.name = name;
    this.firstKey = hashText(name, 0x811c9dc5);
    this.secondKey = hashText(name, 0x2545f491);
  }

  /** An independent stream, for another operand or another purpose. */
  fork(label: string): Stream {
    return new Stream(`${this.name}/${label}`);
  }

  /** 32 random bits, as a signed integer. */
  bits(index: number): number {
    let hash = (index + this.firstKey) | 0;
    hash = Math.imul(hash ^ (hash >>> 16), 0x21f0aaad) ^ this.secondKey;
    hash = Math.imul(hash ^ (hash >>> 15), 0x735a2d97);
    return hash ^ (hash >>> 15);
  }

  /** Uniform in [0, 1). */
  unit(index: number): number {
    return this.bits(index) * 2 ** -32 + 0.5;
  }

  uniform(index: number, low: number, high: number): number {
    return low + (high - low) * this.unit(index);
  }

  /** From `low` to `high`, both included. */
  integer(index: number, low: number, high: number): number {
    return low + Math.floor((high - low + 1) * this.unit(index));
  }

  /** Bell-shaped with deviation 1, within ±3.5: the sum of four uniform draws. */
  bell(index: number): number {
    const sum = this.unit(4 * index) + this.unit(4 * index + 1) + this.unit(4 * index + 2) + this.unit(4 * index + 3);
    return (sum - 2) * Math.sqrt(3);
  }

  pick<T>(index: number, options: readonly T[]): T {
    return options[this.integer(index, 0, options.length - 1)];
  }

  /** The numbers below `count`, shuffled. */
  permutation(count: number): Int32Array {
    const order = Int32Array.from({ length: count }, (_, index) => index);
    for (let last = count - 1; last > 0; last--) {
      const other = this.integer(last, 0, last);
      [order[last], order[other]] = [order[other], order[last]];
    }
    return order;
  }
}
