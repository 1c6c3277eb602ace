import { mapRecord } from '@opdiff/harness/helpers';
import { WireError } from './frame.ts';

const ARRAY_TYPES = { Uint8Array, Uint16Array, Int32Array, Uint32Array, Float32Array, Float64Array };
const ARRAY_ENTRIES = Object.entries(ARRAY_TYPES);

function mapFields(value: object, change: (field: unknown) => unknown): unknown {
  return Array.isArray(value) ? value.map(change) : mapRecord(value as Record<string, unknown>, change);
}

/** Makes plain data fit for JSON: typed arrays move to `payloads`, and NaN and infinities are spelt out. */
export function packValue(value: unknown, payloads: Uint8Array[]): unknown {
  if (typeof value === 'number' && !Number.isFinite(value)) return { $number: String(value) };
  if (typeof value !== 'object' || value === null) return value;
  if (!ArrayBuffer.isView(value)) return mapFields(value, (field) => packValue(field, payloads));
  const entry = ARRAY_ENTRIES.find(([, type]) => value instanceof type);
  if (entry === undefined) throw new Error(`a ${value.constructor.name} cannot be sent`);
  payloads.push(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  return { $array: entry[0], payload: payloads.length - 1 };
}

export function unpackValue(value: unknown, payloads: readonly Uint8Array[]): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if ('$number' in value) return Number(value.$number);
  if (!('$array' in value && 'payload' in value)) return mapFields(value, (field) => unpackValue(field, payloads));
  const type = ARRAY_ENTRIES.find(([name]) => name === value.$array)?.[1];
  const payload = payloads[Number(value.payload)];
  if (type === undefined || payload === undefined || payload.length % type.BYTES_PER_ELEMENT !== 0) {
    throw new WireError(`a malformed frame: no payload fits ${JSON.stringify(value)}`);
  }
  return new type(payload.buffer as ArrayBuffer);
}
