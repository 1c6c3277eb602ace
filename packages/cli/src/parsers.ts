import { type Shard, unknownName } from '@opdiff/core/commands/front';
import { InvalidArgumentError } from 'commander';

const LARGEST_SEED = 2 ** 32 - 1;
/** The longest that a timer can wait. */
const LARGEST_MS = 2 ** 31 - 1;
const BYTE_UNITS = ['', 'k', 'm', 'g', 't'];

/** For a flag that may be given many times. */
export function repeatable(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function wholeNumber(least: number, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  const range = most === Number.MAX_SAFE_INTEGER ? `${least} or more` : `from ${least} to ${most}`;
  return (text) => {
    const value = Number(text);
    if (/^\d+$/.test(text) && value >= least && value <= most) return value;
    throw new InvalidArgumentError(`Give a whole number, ${range}.`);
  };
}

export const milliseconds = wholeNumber(1, LARGEST_MS);

export function oneOf<Value extends string>(what: string, values: readonly Value[]): (text: string) => Value {
  return (text) => {
    const value = values.find((candidate) => candidate === text);
    if (value === undefined) throw unknownName(what, text, values);
    return value;
  };
}

export function seed(text: string): number | 'random' {
  if (text === 'random') return text;
  if (/^\d+$/.test(text) && Number(text) <= LARGEST_SEED) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 0 to ${LARGEST_SEED}, or "random".`);
}

export function shard(text: string): Shard {
  const [, index, count] = (/^(\d{1,9})\/(\d{1,9})$/.exec(text) ?? []).map(Number);
  if (index >= 1 && index <= count) return { index, count };
  throw new InvalidArgumentError('Give I/N with I from 1 to N, such as 2/3.');
}

/** `1000000`, `512M` or `16GiB`. Units are powers of 1,024. */
export function byteCount(text: string): number {
  const [, count, unit = ''] = /^(\d+(?:\.\d+)?)(?:([kmgt])i?)?b?$/.exec(text.toLowerCase()) ?? [];
  const bytes = Math.floor(Number(count) * 1024 ** BYTE_UNITS.indexOf(unit));
  if (bytes >= 1) return bytes;
  throw new InvalidArgumentError('Give a number of bytes, such as 1000000, 512M or 16G.');
}

export function seconds(text: string): number {
  const value = Number(text);
  if (/^[\d.]+$/.test(text) && value > 0) return value;
  throw new InvalidArgumentError('Give a number of seconds above 0.');
}

/** What `--seed` comes to. */
export function seedOf(given: number | 'random' = 0): number {
  return given === 'random' ? Math.floor(Math.random() * 2 ** 31) : given;
}
