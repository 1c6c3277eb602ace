// Checks one layer of DeepSeek-V4-Flash in its published layout, and prints the time of the header scan, the bytes read
// and the peak memory. The files are holes but for that layer, which takes 3.6 GB of the temporary folder. Linux only.
// Usage: npm run benchmark:large [-- LAYER [more arguments of `opdiff model`]]
import { closeSync, ftruncateSync, mkdtempSync, openSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { elementCount, roundUp } from '@opdiff/harness/dtype';
import { Stream } from '@opdiff/harness/random';
import { uniform } from '@opdiff/harness/sources';
import { bytesOf, zeroTensor } from '@opdiff/harness/tensor';
import { withModel } from '../src/models/open.ts';
import { CONFIG, ELEMENT_BYTES, type Entry, shards } from './support/flash-layout.ts';
import { measure } from './support/measure.ts';

const [layer = '20', ...more] = process.argv.slice(2);
const SEED = new Stream('large checkpoint');
/** Each matrix of codes is a window of these bytes: drawing all 3.5 GB would take longer than the check. None is NaN. */
const CODES = new Uint8Array(2 ** 26)
  .map((_, index) => SEED.bits(index))
  .map((code) => ((code & 127) === 127 ? code - 1 : code));

function sizeOf({ dtype, shape }: Entry): number {
  return ELEMENT_BYTES[dtype] * elementCount(shape);
}

/** Values that keep activations near 1. */
function seededBytes(entry: Entry): Uint8Array {
  const { name, dtype, shape } = entry;
  const stream = SEED.fork(name);
  const size = sizeOf(entry);
  if (dtype === 'I8' || dtype === 'F8_E4M3') {
    return CODES.subarray(stream.integer(0, 0, CODES.length - size)).subarray(0, size);
  }
  if (dtype === 'F8_E8M0') {
    const least = 127 - (name.includes('.experts.') ? 8 : 13);
    return CODES.subarray(stream.integer(0, 0, CODES.length - size))
      .subarray(0, size)
      .map((code) => least + (code & 1));
  }
  if (dtype === 'I64') {
    const ids = new BigInt64Array(elementCount(shape));
    return new Uint8Array(ids.map((_, at) => BigInt(stream.integer(at, 0, CONFIG.n_routed_experts - 1))).buffer);
  }
  const tensor = zeroTensor(dtype === 'F32' ? 'f32' : 'bf16', shape);
  const reach = shape.length > 1 ? Math.sqrt(3 / shape[1]) : 0.05;
  (/(norm\.weight|_scale)$/.test(name) ? uniform(0.7, 1.3) : uniform(-reach, reach))(tensor, stream);
  return bytesOf(tensor);
}

function writeShard(path: string, entries: readonly Entry[]): void {
  let end = 0;
  const placed = entries.map((entry) => {
    const start = end;
    end += sizeOf(entry);
    return { ...entry, data_offsets: [start, end] };
  });
  const json = JSON.stringify(Object.fromEntries(placed.map(({ name, ...rest }) => [name, rest])));
  const header = Buffer.alloc(8 + roundUp(json.length, 8), ' ');
  header.writeBigUInt64LE(BigInt(header.length - 8));
  header.write(json, 8);
  const file = openSync(path, 'w');
  writeSync(file, header);
  ftruncateSync(file, header.length + end);
  for (const entry of placed.filter(({ name }) => name.startsWith(`layers.${layer}.`))) {
    writeSync(file, seededBytes(entry), 0, sizeOf(entry), header.length + entry.data_offsets[0]);
  }
  closeSync(file);
}

function writeCheckpoint(folder: string): void {
  const all = shards();
  const weight_map: Record<string, string> = {};
  for (const [index, entries] of all.entries()) {
    const shard = `model-${String(index + 1).padStart(5, '0')}-of-000${all.length}.safetensors`;
    writeShard(join(folder, shard), entries);
    for (const { name } of entries) weight_map[name] = shard;
  }
  writeFileSync(join(folder, 'model.safetensors.index.json'), JSON.stringify({ weight_map }));
  writeFileSync(join(folder, 'config.json'), JSON.stringify(CONFIG));
  const bytes = all.flat().reduce((total, entry) => total + sizeOf(entry), 0);
  console.log(`${all.flat().length} tensors, ${(bytes / 1e9).toFixed(1)} GB in ${all.length} shards`);
}

const folder = mkdtempSync(join(tmpdir(), 'opdiff-large-'));
// Ctrl-C then ends the check alone, and the files are still removed.
process.on('SIGINT', () => {});
try {
  writeCheckpoint(folder);
  const start = process.cpuUsage();
  await withModel(folder, {}, 0, async () => {});
  const { user, system } = process.cpuUsage(start);
  console.log(`the scan of all headers against the config: ${((user + system) / 1e6).toFixed(1)} CPU-seconds`);
  await measure([folder, '--layers', layer, ...more], 'inherit');
} finally {
  rmSync(folder, { recursive: true });
}
