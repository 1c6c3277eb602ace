// The file of one exported case. It is a saved case without results.
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { isDeepStrictEqual } from 'node:util';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import type { Case } from '@opdiff/harness/case';
import { UsageError } from '@opdiff/harness/errors';
import { cannotRead } from '@opdiff/harness/node/file-problem';
import type { PlannedCase } from '@opdiff/harness/run/options';
import { tensorOfBytes } from '@opdiff/harness/tensor';
import { DrawnCase, drawCase } from '@opdiff/harness/trial/draw';
import type { PlacedOperand } from '@opdiff/harness/trial/memory';
import type { Fields } from '@opdiff/harness/validate';
import { spanOf } from '@opdiff/harness/view';
import { caseMetadata, lazy } from '../suites/saved-case.ts';
import { type ExportedCase, exportedOperands, MANIFEST, storedShape } from './manifest.ts';

/** `NUMBER-OP-HASH.safetensors`. Outputs take the same name, so the hash ties each to the inputs that it is for. */
export const CASE_FILE = /^\d{4,}-\w+-([0-9a-f]{8})\.safetensors$/;
const MAX_OP_LENGTH = 32;

export async function sha256Of(path: string): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash).catch(cannotRead(path));
  return hash.digest('hex');
}

/** Its rows with their padding, without the guard bands. It shares the image's bytes. */
export function rowsOf(operand: PlacedOperand): Uint8Array {
  return operand.image.subarray(operand.offset, operand.offset + spanOf(operand));
}

export async function writeCaseFile(
  folder: string,
  number: string,
  { kernel, testCase, precision, order }: PlannedCase,
  seed: number,
): Promise<ExportedCase> {
  const { id, spec, params } = testCase;
  const drawn = drawCase(testCase, seed);
  const operands = exportedOperands(testCase);
  const tensors = operands
    .filter((operand) => operands.find(({ tensor }) => tensor === operand.tensor) === operand)
    .map((each) => lazy(each.tensor, tensorOfBytes(each.dtype, storedShape(each), rowsOf(drawn.operand(each.name)))));
  const unnamed = join(folder, 'case');
  await writeSafetensors(unnamed, tensors, caseMetadata(testCase, seed, kernel.info.name));
  const sha256 = await sha256Of(unnamed);
  const op = spec.name.replace(/\W/g, '_').slice(0, MAX_OP_LENGTH);
  const file = `${number}-${op}-${sha256.slice(0, 8)}.safetensors`;
  await rename(unnamed, join(folder, file));
  const outputs = drawn.outputs.map(({ name }) => name);
  return { id, file, op: spec.name, kernel: kernel.info.name, params, operands, outputs, precision, order, sha256 };
}

/** Throws a `UsageError` unless the file is as it was exported, and is the case that the manifest says. */
export async function checkCaseFile(folder: string, entry: ExportedCase, seed: number): Promise<void> {
  const path = join(folder, entry.file);
  const wayOut = 'Copy the folder again, or export it again';
  if (!existsSync(path)) throw new UsageError(`${path} is missing. ${wayOut}`);
  if ((await sha256Of(path)) !== entry.sha256)
    throw new UsageError(`${path} was edited or damaged: its SHA-256 is not the one in ${MANIFEST}. ${wayOut}`);
  const { metadata, close } = await openSafetensors(path);
  await close();
  const stated: Fields = { ...metadata, seed: Number(metadata.seed), params: JSON.parse(metadata.params ?? '{}') };
  const listed: Fields = { op: entry.op, case: entry.id, kernel: entry.kernel, seed, params: entry.params };
  const differing = Object.keys(listed).find((key) => !isDeepStrictEqual(stated[key], listed[key]));
  if (differing === undefined) return;
  throw new UsageError(`${MANIFEST} was edited: it and ${path} disagree on "${differing}". ${wayOut}`);
}

/** The case with the bytes of its file. `differs` if this release, or a user's op as it is now, draws other ones. */
export async function readCaseFile(
  folder: string,
  entry: ExportedCase,
  testCase: Case,
  seed: number,
): Promise<{ drawn: DrawnCase; differs: boolean }> {
  const drawn = drawCase(testCase, seed);
  const file = await openSafetensors(join(folder, entry.file));
  let differs = false;
  try {
    for (const { name, tensor } of entry.operands) {
      const [stored, rows] = [await file.readRaw(tensor), rowsOf(drawn.operand(name))];
      if (Buffer.compare(stored, rows) === 0) continue;
      if (stored.length !== rows.length) throw new UsageError(`${tensor} of ${entry.file} has the wrong size`);
      rows.set(stored);
      differs = true;
    }
  } finally {
    await file.close();
  }
  return { drawn: differs ? new DrawnCase(drawn, drawn.operands) : drawn, differs };
}
