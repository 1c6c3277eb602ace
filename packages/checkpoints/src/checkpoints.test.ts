import { closeSync, openSync, readdirSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gguf } from '@huggingface/gguf';
import { UsageError } from '@opdiff/harness/errors';
import { bytesOf, type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../../../test/support/cli.ts';
import { describeGolden, goldenPath } from '../../../test/support/golden.ts';
import type { LazyTensor, TensorSource } from './checkpoint.ts';
import { writeGguf } from './gguf/write.ts';
import { openCheckpoint } from './open.ts';
import { openSafetensors } from './safetensors/read.ts';
import { writeSafetensors } from './safetensors/write.ts';

const lazy = (name: string, tensor: Tensor): LazyTensor => ({ name, ...tensor, load: () => tensor });
const MATRIX = tensorOfValues('f32', [3, 2], [1, 2, 3, 4, 5, 6]);
const BLOCKS: Tensor = { dtype: 'q8_0', shape: [2, 32], data: Uint8Array.from({ length: 68 }, (_, index) => index) };
const W = { dtype: 'F32', shape: [3, 2], data_offsets: [0, 24] };

/** Built by hand, so that the reader is not only tested against our own writer. */
function safetensors(header: unknown, data: Uint8Array = bytesOf(MATRIX)): Buffer {
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, data]);
}

function index(weightMap: Record<string, string>): string {
  return JSON.stringify({ weight_map: weightMap });
}

async function sampleGguf(): Promise<{ path: string; bytes: Buffer }> {
  const path = join(tempFolder(), 'model.gguf');
  const metadata = {
    'general.architecture': 'tiny',
    'tiny.eps': { type: 'f32', value: 0.5 },
    'tiny.heads': { type: 'i32', value: [0, -2] },
    'tiny.tokens': ['é', ''],
    'tiny.tied': true,
  } as const;
  await writeGguf(path, metadata, [lazy('blocks', BLOCKS), lazy('matrix', MATRIX)]);
  return { path, bytes: readFileSync(path) };
}

async function readAll(opening: Promise<TensorSource>): Promise<Record<string, Tensor>> {
  const source = await opening;
  try {
    return Object.fromEntries(await Promise.all(source.names().map(async (name) => [name, await source.read(name)])));
  } finally {
    await source.close();
  }
}

async function refusal(work: Promise<unknown>): Promise<string> {
  const error = await work.then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(UsageError);
  return error.message;
}

describe('a Hugging Face checkpoint', () => {
  const SHARDED = {
    'config.json': '\ufeff{\r\n"model_type": "tiny"\r\n}',
    'model.safetensors.index.json': index({
      a: 'model-00001-of-00002.safetensors',
      b: 'model-00002-of-00002.safetensors',
    }),
    'model-00001-of-00002.safetensors': safetensors({ a: W }),
    'model-00002-of-00002.safetensors': safetensors({ b: W }),
  };

  test.each(['', ...Object.keys(SHARDED)])('opens whole from "%s"', async (name) => {
    const checkpoint = await openCheckpoint(join(tempFolder(SHARDED), name));
    expect(checkpoint).toMatchObject({ format: 'huggingface', config: { model_type: 'tiny' } });
    expect(await readAll(Promise.resolve(checkpoint))).toEqual({ a: MATRIX, b: MATRIX });
  });

  test('gives a tensor that a shard holds and the index leaves out', async () => {
    const header = { b: W, bias: { dtype: 'F32', shape: [0], data_offsets: [24, 24] } };
    const folder = tempFolder({ ...SHARDED, 'model-00002-of-00002.safetensors': safetensors(header) });
    expect(Object.keys(await readAll(openCheckpoint(folder)))).toEqual(['a', 'b', 'bias']);
  });

  test('opens the weights that the config names', async () => {
    const folder = tempFolder({
      'config.json': '{"transformers_weights": "tuned.safetensors"}',
      'model.safetensors': safetensors({ base: W }),
      'tuned.safetensors': safetensors({ tuned: W }),
    });
    expect(await readAll(openCheckpoint(folder))).toEqual({ tuned: MATRIX });
  });

  test('with an adapter opens only by the name of its weights', async () => {
    const folder = tempFolder({ ...SHARDED, 'adapter_config.json': '{}' });
    expect(await refusal(openCheckpoint(folder))).toMatch(/adapter_config.json describes an adapter/);
    const named = openCheckpoint(join(folder, 'model.safetensors.index.json'));
    expect(await readAll(named)).toEqual({ a: MATRIX, b: MATRIX });
  });

  const { 'model-00002-of-00002.safetensors': _, ...withoutShard } = SHARDED;
  const { 'model.safetensors.index.json': __, ...withoutIndex } = SHARDED;
  const weights = (bytes: string | Uint8Array) => ({ 'config.json': '{}', 'model.safetensors': bytes });

  test.each([
    ['a missing shard', withoutShard, /00002-of-00002.safetensors is missing.*tensor "b"/],
    ['a missing index', withoutIndex, /index.json is missing/],
    [
      'a shard without its tensor',
      { ...SHARDED, 'model-00002-of-00002.safetensors': safetensors({ c: W }) },
      /tensor "b" is missing/,
    ],
    [
      'a shard outside the folder',
      { ...SHARDED, 'model.safetensors.index.json': index({ a: '../x' }) },
      /"a" must map/,
    ],
    ['a missing config', { 'model.safetensors': safetensors({ w: W }) }, /config.json is missing/],
    ['a broken config', { ...weights(safetensors({ w: W })), 'config.json': '{' }, /config.json: .*not valid JSON/],
    ['pickles', { 'config.json': '{}', 'pytorch_model.bin': 'x' }, /not PyTorch pickles/],
    [
      'an LFS pointer',
      weights('version https://git-lfs.github.com/spec/v1\noid sha256:00\n'),
      /model.safetensors: .*git lfs pull/,
    ],
    ['an empty file', weights(''), /is empty/],
    ['a cut in the data', weights(safetensors({ w: W }).subarray(0, -1)), /tensor "w" ends at byte \d+.*truncated/],
    ['a cut in the header', weights(safetensors({ w: W }).subarray(0, 20)), /the header ends at byte/],
    [
      'a shape that lies',
      weights(safetensors({ w: { ...W, shape: [2 ** 40, 2] } })),
      /tensor "w" is F32 \[1099511627776, 2\]/,
    ],
    ['overlapping tensors', weights(safetensors({ v: W, w: W })), /"w" overlaps tensor "v"/],
  ])('is refused for %s', async (_title, files, message) => {
    expect(await refusal(openCheckpoint(tempFolder(files)))).toMatch(message);
  });
});

describe('safetensors', () => {
  const open = (bytes: Uint8Array) => openSafetensors(join(tempFolder({ file: bytes }), 'file'));

  test('narrows I64, keeps F64, and refuses another type only when asked for it', async () => {
    const data = [BigInt64Array.of(-1n, 2n ** 31n), Float64Array.of(0.1), Uint8Array.of(0), BigInt64Array.of(-1n)];
    const header = {
      ids: { dtype: 'I64', shape: [2], data_offsets: [0, 16] },
      exact: { dtype: 'F64', shape: [], data_offsets: [16, 24] },
      tower: { dtype: 'F8_E4M3FNUZ', shape: [1], data_offsets: [24, 25] },
      first: { dtype: 'I64', shape: [1], data_offsets: [25, 33] },
    };
    const file = await open(safetensors(header, Buffer.concat(data.map(({ buffer }) => Buffer.from(buffer)))));
    expect(await file.read('first')).toEqual(tensorOfValues('i32', [1], [-1]));
    expect(await refusal(file.read('ids'))).toMatch(/"ids" holds 2147483648 at element 1/);
    expect(await file.read('exact')).toEqual(tensorOfValues('f64', [], [0.1]));
    expect(await refusal(file.read('tower'))).toMatch(/"tower" has the unsupported type F8_E4M3FNUZ/);
    expect(file.describe('constructor')).toBeUndefined();
    await file.close();
  });

  test('reads a tensor that lies past 4 GiB', async () => {
    const header = safetensors({ w: { ...W, data_offsets: [2 ** 32, 2 ** 32 + 24] } }, new Uint8Array());
    const path = join(tempFolder({ sparse: header }), 'sparse');
    const descriptor = openSync(path, 'r+');
    writeSync(descriptor, bytesOf(MATRIX), 0, 24, header.length + 2 ** 32);
    closeSync(descriptor);
    const file = await openSafetensors(path);
    expect(await file.read('w')).toEqual(MATRIX);
    await file.close();
  });

  test('is written aligned, with quant blocks as bytes', async () => {
    const path = join(tempFolder(), 'new/out.safetensors');
    const half = tensorOfValues('f16', [1], [1.5]);
    await writeSafetensors(path, [lazy('q', BLOCKS), lazy('h', half), lazy('w', MATRIX)], {
      format: 'pt',
    });
    const bytes = readFileSync(path);
    const length = Number(bytes.readBigUInt64LE());
    expect(length % 8).toBe(0);
    expect(JSON.parse(bytes.toString('utf8', 8, 8 + length))).toEqual({
      __metadata__: { format: 'pt' },
      w: W,
      h: { dtype: 'F16', shape: [1], data_offsets: [24, 26] },
      q: { dtype: 'U8', shape: [2, 34], data_offsets: [26, 94] },
    });
    expect(bytes.subarray(8 + length)).toEqual(Buffer.concat([MATRIX, half, BLOCKS].map(bytesOf)));
  });

  test('leaves the old file, and no other, when a tensor fails to load', async () => {
    const folder = tempFolder({ out: 'old' });
    const short = { ...lazy('w', MATRIX), shape: [4, 2] };
    await expect(writeSafetensors(join(folder, 'out'), [short])).rejects.toThrow(
      'w loaded 24 bytes of f32, not 32 of f32',
    );
    expect(readdirSync(folder)).toEqual(['out']);
    expect(readFileSync(join(folder, 'out'), 'utf8')).toBe('old');
  });
});

describe('GGUF', () => {
  test('is written as another parser reads it, and read back', async () => {
    const { path } = await sampleGguf();
    const theirs = await gguf(path, { allowLocalFile: true });
    const config = { 'tiny.eps': 0.5, 'tiny.heads': [0, -2], 'tiny.tokens': ['é', ''], 'tiny.tied': true };
    expect(theirs.metadata).toMatchObject(config);
    expect(theirs.tensorInfos).toMatchObject([
      { name: 'blocks', shape: [32n, 2n], dtype: 8, offset: 0n },
      { name: 'matrix', shape: [2n, 3n], dtype: 0, offset: 96n },
    ]);
    const ours = await openCheckpoint(path);
    expect(ours.config).toMatchObject(config);
    expect(await readAll(Promise.resolve(ours))).toEqual({ blocks: BLOCKS, matrix: MATRIX });
  });

  test('opens a split model from any part, and names a missing one', async () => {
    const folder = tempFolder();
    const part = (number: number) => join(folder, `m-0000${number}-of-00002.gguf`);
    await writeGguf(part(1), { 'split.count': { type: 'u32', value: 2 } }, [lazy('a', MATRIX)]);
    expect(await refusal(openCheckpoint(folder))).toMatch(/cannot read .*m-00002-of-00002.gguf/);
    await writeGguf(part(2), {}, [lazy('b', BLOCKS)]);
    expect(await readAll(openCheckpoint(part(2)))).toEqual({ a: MATRIX, b: BLOCKS });
  });

  const typeOfBlocks = (bytes: Buffer) => bytes.indexOf('blocks') + 'blocks'.length + 4 + 16;

  test.each<[string, (bytes: Buffer) => unknown, RegExp]>([
    ['another magic', (bytes) => bytes.write('GGML'), /not a GGUF file/],
    ['a later version', (bytes) => bytes.writeUInt32LE(4, 4), /version 4/],
    ['big-endian bytes', (bytes) => bytes.writeUInt32BE(3, 4), /big-endian/],
    ['a huge tensor count', (bytes) => bytes.writeBigUInt64LE(2n ** 50n, 8), /1125899906842624 tensors/],
    [
      'an unknown type',
      (bytes) => bytes.writeUInt32LE(22, typeOfBlocks(bytes)),
      /"blocks" has the unsupported type IQ2_S/,
    ],
    [
      'rows that are not whole blocks',
      (bytes) => bytes.writeUInt32LE(12, typeOfBlocks(bytes)),
      /"blocks" has rows of 32/,
    ],
    ['a shape that lies', (bytes) => bytes.writeUInt32LE(2 ** 30, typeOfBlocks(bytes) - 8), /"blocks" ends at byte/],
  ])('is refused for %s', async (_title, damage, message) => {
    const { path, bytes } = await sampleGguf();
    damage(bytes);
    writeFileSync(path, bytes);
    const text = await refusal(readAll(openCheckpoint(path)));
    expect(text).toMatch(message);
    expect(text).toContain(path);
  });
});

test.each(['model.gguf', 'model.safetensors'])(
  'a damaged %s is refused, or gives no more than it holds',
  async (name) => {
    const header = { __metadata__: { a: 'b' }, w: W, ids: { dtype: 'I64', shape: [0], data_offsets: [24, 24] } };
    const sound = name.endsWith('.gguf') ? (await sampleGguf()).bytes : safetensors(header);
    const path = join(tempFolder({ 'config.json': '{}' }), name);
    const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 9, 127, 255, ...Buffer.from('9-e.[]"')));
    const edits = fc.array(fc.tuple(fc.nat(sound.length - 1), byte), { maxLength: 3 });
    const outcomes = new Set<string>();
    const property = fc.asyncProperty(
      edits,
      fc.oneof(fc.constant(sound.length), fc.nat(sound.length)),
      async (changes, length) => {
        const bytes = Buffer.from(sound);
        for (const [at, value] of changes) bytes[at] = value;
        writeFileSync(path, bytes.subarray(0, length));
        const read = await readAll(openCheckpoint(path)).catch((error) => error);
        outcomes.add(read instanceof Error ? read.name : 'read');
        if (read instanceof Error) expect(read.message).toContain(path);
        else for (const { data } of Object.values<Tensor>(read)) expect(data.byteLength).toBeLessThan(length);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: process.env.OPDIFF_FULL === '1' ? 30_000 : 400, unbiased: true });
    expect([...outcomes].sort()).toEqual(['UsageError', 'read']);
  },
);

describeGolden('files that llama.cpp wrote', () => {
  test.each(['lfm2', 'qwen3', 'qwen35'])('%s has the keys and tensors that another parser finds', async (family) => {
    const path = goldenPath('gguf', family, 'model.gguf');
    const { metadata, tensorInfos, tensorDataOffset } = await gguf(path, { allowLocalFile: true });
    const checkpoint = await openCheckpoint(path);
    expect(metadata).toMatchObject(checkpoint.config);
    const tensors = await readAll(Promise.resolve(checkpoint));
    expect(Object.keys(tensors)).toEqual(tensorInfos.map(({ name }) => name));
    const file = readFileSync(path);
    for (const { name, shape, offset } of tensorInfos) {
      const [bytes, start] = [bytesOf(tensors[name]), Number(tensorDataOffset + offset)];
      expect(tensors[name].shape).toEqual(shape.map(Number).reverse());
      expect(file.subarray(start, start + bytes.length).equals(bytes)).toBe(true);
    }
  });
});
