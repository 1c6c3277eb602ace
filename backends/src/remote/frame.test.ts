import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeFrame, FrameReader, MAX_HEADER_BYTES, WireError } from './frame.ts';
import { packValue, unpackValue } from './values.ts';

const SEEDED = { seed: 1, numRuns: 300 };

function read(...pieces: Uint8Array[]) {
  const frames = [];
  const reader = new FrameReader((frame) => frames.push(frame), 1000);
  for (const piece of pieces) reader.push(piece);
  return frames;
}

function withHeader(header: string, length = header.length, version = 1): Uint8Array {
  const prefix = Buffer.from([0x4f, 0x50, 0x44, version, 0, 0, 0, 0]);
  prefix.writeUInt32LE(length, 4);
  return Buffer.concat([prefix, Buffer.from(header)]);
}

test('a frame has the stated bytes', () => {
  const bytes = Buffer.concat(encodeFrame({ header: { a: 1 }, payloads: [Uint8Array.of(7, 8)] }));
  expect(bytes.toString('latin1')).toBe('OPD\x01\x16\0\0\0{"a":1,"payloads":[2]}\x07\x08');
});

test('frames survive being cut anywhere', () => {
  const frame = fc.record({
    header: fc.record({ text: fc.string({ unit: 'grapheme' }) }),
    payloads: fc.array(fc.uint8Array()),
  });
  const property = fc.property(fc.array(frame), fc.array(fc.nat(400)), (frames, cuts) => {
    const stream = Buffer.concat(frames.flatMap(encodeFrame));
    const starts = [0, ...cuts.toSorted((a, b) => a - b)];
    expect(read(...starts.map((start, index) => stream.subarray(start, starts[index + 1])))).toEqual(frames);
  });
  fc.assert(property, SEEDED);
});

test.each([
  ['short stray text', Buffer.from('hi\n'), /"hi\\n" where a frame should start/],
  ['another version', withHeader('{}', 2, 9), /version 9/],
  ['a huge header', withHeader('', MAX_HEADER_BYTES + 1), /oversized/],
  ['an empty header', withHeader(''), /not JSON/],
  ['a header that is no object', withHeader('[]'), /not a JSON object/],
  ['a negative length', withHeader('{"payloads":[-1]}'), /byte counts/],
  ['huge payloads', withHeader('{"payloads":[600,600]}'), /oversized.*1200/],
])('%s is refused by name', (_, bytes, message) => {
  expect(() => read(bytes)).toThrow(message);
});

test('a damaged stream throws nothing but a WireError', () => {
  const sound = Buffer.concat(encodeFrame({ header: { name: 'write' }, payloads: [new Uint8Array(9)] }));
  const damage = fc.array(fc.tuple(fc.nat(sound.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
  let refused = 0;
  const property = fc.property(damage, (changes) => {
    const bytes = Buffer.from(sound);
    for (const [index, byte] of changes) bytes[index] = byte;
    try {
      read(bytes, sound);
    } catch (error) {
      expect(error).toBeInstanceOf(WireError);
      refused++;
    }
  });
  fc.assert(property, SEEDED);
  expect(refused).toBeGreaterThan(SEEDED.numRuns / 2);
});

test('typed arrays and non-finite numbers cross the wire', () => {
  const value = {
    ratios: [NaN, -Infinity, 1],
    nested: { x: Float32Array.of(1, 2, 3).subarray(1), ids: Int32Array.of(-1) },
  };
  const payloads = [];
  const [frame] = read(...encodeFrame({ header: { value: packValue(value, payloads) }, payloads }));
  expect(unpackValue(frame.header.value, frame.payloads)).toEqual(value);
});
