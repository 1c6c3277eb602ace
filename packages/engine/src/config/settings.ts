import { UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';

/** Far above any real size, and far below what would exhaust memory before a tensor's shape contradicts it. */
const LARGEST_SIZE = 2 ** 24;
const MAX_LAYERS = 4096;

function shown(value: unknown): string {
  const text = JSON.stringify(value, (_, part) => (typeof part === 'bigint' ? Number(part) : part)) ?? 'nothing';
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

/** The keys of a config.json or of GGUF metadata, read by type. Null counts as absent. Errors name file and key. */
export class Settings {
  private readonly values: Readonly<Record<string, unknown>>;
  private readonly file: string;
  private readonly prefix: string;

  constructor(values: Readonly<Record<string, unknown>>, file: string, prefix = '') {
    this.values = values;
    this.file = file;
    this.prefix = prefix;
  }

  error(key: string, problem: string): UsageError {
    return new UsageError(`${this.file}: key "${this.prefix}${key}" ${problem}`);
  }

  raw(key: string): unknown {
    return Object.hasOwn(this.values, key) ? this.values[key] : undefined;
  }

  has(key: string): boolean {
    return (this.raw(key) ?? undefined) !== undefined;
  }

  /** Whether the object under a key has any entry. */
  hasEntries(key: string): boolean {
    return Object.keys(this.section(key).values).length > 0;
  }

  /** The first of these spellings that is present, or else the last. */
  spelling(...keys: string[]): string {
    return keys.find((key) => this.has(key)) ?? keys[keys.length - 1];
  }

  /** The object under a key; an empty one if it is absent. */
  section(key: string): Settings {
    return new Settings(this.read(key, {}, isRecord, 'an object'), this.file, `${this.prefix}${key}.`);
  }

  /** The keys that start with `name.`, as GGUF groups them. */
  under(name: string): Settings {
    const start = `${name}.`;
    const entries = Object.entries(this.values).filter(([key]) => key.startsWith(start));
    const values = Object.fromEntries(entries.map(([key, value]) => [key.slice(start.length), value]));
    return new Settings(values, this.file, this.prefix + start);
  }

  size(key: string, byDefault?: number, { min = 1, max = LARGEST_SIZE } = {}): number {
    const isSize = (value: unknown): value is number =>
      typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max;
    return this.read(key, byDefault, isSize, `a whole number from ${min} to ${max}`);
  }

  layerCount(key: string, byDefault?: number): number {
    return this.size(key, byDefault, { max: MAX_LAYERS });
  }

  /** A limit that costs nothing however large it is. */
  context(key: string): number | undefined {
    return this.has(key) ? this.size(key, undefined, { max: Number.MAX_SAFE_INTEGER }) : undefined;
  }

  real(key: string, byDefault?: number, range: 'above 0' | '0 or more' = 'above 0'): number {
    const isReal = (value: unknown): value is number =>
      typeof value === 'number' &&
      Number.isFinite(Math.fround(value)) &&
      (range === 'above 0' ? value > 0 : value >= 0);
    return this.read(key, byDefault, isReal, `a number, ${range}`);
  }

  flag(key: string, byDefault: boolean): boolean {
    return this.read(key, byDefault, (value) => typeof value === 'boolean', 'true or false');
  }

  oneOf<const Value extends string>(key: string, valid: readonly Value[], byDefault?: Value): Value {
    const isValid = (value: unknown): value is Value => valid.includes(value as Value);
    return this.read(key, byDefault, isValid, `one that opdiff implements (${valid.join(', ')})`);
  }

  /** An empty list if it is absent. */
  names(key: string): string[] {
    const isList = (value: unknown): value is string[] =>
      Array.isArray(value) && value.every((item) => typeof item === 'string');
    return this.read(key, [], isList, 'a list of names');
  }

  sizes(key: string): number[] {
    const isList = (value: unknown): value is number[] =>
      Array.isArray(value) && value.every((item) => Number.isInteger(item) && item >= 0 && item <= LARGEST_SIZE);
    return this.read(key, undefined, isList, 'a list of whole numbers');
  }

  /** One of `valid` for each layer. With `longer`, entries past the last layer are ignored. */
  perLayer<const Value>(key: string, layers: number, valid: readonly Value[], { longer = false } = {}): Value[] {
    const list: unknown[] = this.read(key, undefined, Array.isArray, 'a list');
    if (list.length < layers || (list.length > layers && !longer)) {
      throw this.error(key, `has ${list.length} entries, but the model has ${layers} layers`);
    }
    const wrong = list.findIndex((item, layer) => layer < layers && !valid.includes(item as Value));
    if (wrong < 0) return list.slice(0, layers) as Value[];
    throw this.error(key, `has ${shown(list[wrong])} for layer ${wrong}; opdiff implements ${valid.join(', ')}`);
  }

  /** Refuses an option that changes the maths, unless it is absent or has one of these values. */
  only(key: string, ...valid: unknown[]): void {
    if (!this.has(key) || valid.includes(this.raw(key))) return;
    const allowed = valid.length > 0 ? `It must be ${valid.map(shown).join(' or ')}` : 'Use a checkpoint without it';
    throw this.error(key, `is ${shown(this.raw(key))}, which opdiff does not implement. ${allowed}`);
  }

  /** Throws unless `whole`, the value of `key`, is a multiple of `part`. */
  multiple(key: string, whole: number, partKey: string, part: number): void {
    if (whole % part !== 0) throw this.error(key, `is ${whole}, which is no multiple of "${partKey}" (${part})`);
  }

  private read<T>(key: string, byDefault: T | undefined, isValid: (value: unknown) => value is T, wanted: string): T {
    const value = this.raw(key) ?? undefined;
    if (value === undefined && byDefault !== undefined) return byDefault;
    if (isValid(value)) return value;
    throw this.error(
      key,
      value === undefined ? `is missing. It must be ${wanted}` : `must be ${wanted}, not ${shown(value)}`,
    );
  }
}
