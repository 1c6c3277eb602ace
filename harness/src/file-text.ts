import { UsageError } from './errors.ts';

/** UTF-8, with or without a byte order mark. */
export function decodeText(bytes: Uint8Array, what: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UsageError(`${what} is not UTF-8 text. If it is UTF-16 or in another encoding, save it as UTF-8`);
  }
}

/** Our own files nest under 10 deep. Code that walks a value recursively overflows the stack at some thousands. */
export const MAX_JSON_DEPTH = 100;
export const TOO_DEEP = `nests lists and objects more than ${MAX_JSON_DEPTH} deep`;

export function isTooDeep(value: unknown, levelsLeft = MAX_JSON_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levelsLeft === 0 || Object.values(value).some((inner) => isTooDeep(inner, levelsLeft - 1));
}

/** Whether parsed JSON is an object, and not a list or null. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
