import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeFrame, WireError } from '../remote/frame.ts';
import { ReplyReader } from './reply-reader.ts';

const SEEDED = { seed: 1, numRuns: 500 };
const LIMIT = 100;

const replies = fc.record({
  header: fc.record({ error: fc.string({ unit: 'grapheme' }) }),
  payloads: fc.array(fc.uint8Array({ maxLength: 20 }), { maxLength: 4 }),
});

const bytesOf = (frame) => Buffer.concat(encodeFrame(frame));

/** The reply, `undefined` while it waits for more, or the refusal. */
function outcomeOf(bytes: Uint8Array) {
  try {
    return new ReplyReader(LIMIT).push(bytes);
  } catch (error) {
    expect(error).toBeInstanceOf(WireError);
    return error;
  }
}

test('a reply that is cut anywhere is truncated until its rest comes', () => {
  const property = fc.property(replies, fc.nat(), (reply, place) => {
    const bytes = bytesOf(reply);
    const cut = 1 + (place % (bytes.length - 1));
    const reader = new ReplyReader(LIMIT);
    expect(reader.push(bytes.subarray(0, cut))).toBeUndefined();
    expect(reader.progress).toContain(`truncated after ${cut} bytes`);
    expect(reader.push(bytes.subarray(cut))).toEqual(reply);
  });
  fc.assert(property, SEEDED);
});

test('any bytes after a reply spoil it', () => {
  const extras = fc.oneof(fc.uint8Array({ minLength: 1 }), fc.constant(Buffer.from('OP')), replies.map(bytesOf));
  const property = fc.property(replies, extras, (reply, extra) => {
    expect(outcomeOf(Buffer.concat([bytesOf(reply), extra]))).toBeInstanceOf(WireError);
  });
  fc.assert(property, SEEDED);
});

test('with bytes changed, added or lost, it gives a frame, waits, or refuses by name', () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.array(fc.nat(255), { maxLength: 2 })), { minLength: 1 });
  const kinds = new Set();
  const property = fc.property(replies, edits, (reply, changes) => {
    const bytes = [...bytesOf(reply)];
    for (const [place, removed, added] of changes) bytes.splice(place % bytes.length, removed, ...added);
    kinds.add(outcomeOf(Uint8Array.from(bytes))?.constructor);
  });
  fc.assert(property, SEEDED);
  expect(kinds).toEqual(new Set([Object, undefined, WireError]));
});

test('whatever JSON stands for the lengths, no more than the limit is taken', () => {
  const lengths = fc.oneof(fc.jsonValue(), fc.array(fc.oneof(fc.nat(80), fc.double(), fc.maxSafeInteger())));
  const property = fc.property(lengths, (payloads) => {
    const json = Buffer.from(JSON.stringify({ payloads }));
    const prefix = Buffer.from('OPD\x01\0\0\0\0');
    prefix.writeUInt32LE(json.length, 4);
    expect(outcomeOf(Buffer.concat([prefix, json, Buffer.alloc(LIMIT + 1)]))).toBeInstanceOf(WireError);
  });
  fc.assert(property, SEEDED);
});
