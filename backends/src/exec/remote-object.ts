import { isRecord } from '@opdiff/harness/file-text';
import type { Fields } from '@opdiff/harness/validate';
import { type Frame, WireError } from '../remote/frame.ts';
import type { Client } from './client.ts';
import { bytesIn } from './kernel.ts';

/** For the floats of one reply: logits, or a sequence's whole state. */
const MAX_REPLY_BYTES = 2 ** 31;

/** Makes a method's result of its reply, or throws a `WireError`. */
export type Decoder = (reply: Frame) => unknown;
/** The methods that an object may have, by their names in TypeScript. */
export type MethodTable = Readonly<Record<string, Decoder>>;

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** Names on the wire are in snake case, like those of params. */
function wireValue(value: unknown): unknown {
  return isRecord(value)
    ? Object.fromEntries(Object.entries(value).map(([key, field]) => [snakeCase(key), field]))
    : value;
}

export function wholeNumber(value: unknown, name: string): number {
  if (Number.isSafeInteger(value) && (value as number) >= 0) return value as number;
  throw new WireError(`${JSON.stringify(value) ?? 'nothing'} for ${name}, which must be a whole number`);
}

/** An object in the client, with those methods of `table` that it lists. Its `length` follows the replies. */
export function remoteObject(client: Client, described: Fields, table: MethodTable): Record<string, unknown> {
  const { methods } = described;
  const handle = wholeNumber(described.handle, '"handle"');
  if (!Array.isArray(methods)) throw new WireError('an object without a list of "methods"');
  const object: Record<string, unknown> = {};
  const noteLength = ({ length }: Fields): void => {
    if (length !== undefined) object.length = wholeNumber(length, '"length"');
  };
  noteLength(described);
  for (const [name, parse] of Object.entries(table).filter(([known]) => methods.includes(snakeCase(known)))) {
    object[name] = (...given: unknown[]): Promise<unknown> => {
      const args = given.filter((argument) => !(argument instanceof Float32Array)).map(wireValue);
      return client.request({
        header: { type: 'call', handle, method: snakeCase(name), args },
        payloads: given.filter((argument) => argument instanceof Float32Array).map(bytesIn),
        limit: MAX_REPLY_BYTES,
        observe: ({ header }) => noteLength(header),
        parse,
      });
    };
  }
  return object;
}
