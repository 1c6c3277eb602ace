// Reads what the other machine wrote for a case.
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { readSafetensorsHeader } from '@opdiff/checkpoints/safetensors/read';
import { layoutOf } from '@opdiff/checkpoints/safetensors/write';
import type { FileTensor } from '@opdiff/checkpoints/stored';
import { UsageError } from '@opdiff/harness/errors';
import { cannotRead } from '@opdiff/harness/node/file-problem';
import { isSameFile } from '@opdiff/harness/node/output';
import { listSome } from '@opdiff/harness/words';
import { CASE_FILE } from './case-file.ts';
import { type ExportedCase, type ExportedOperand, type Manifest, storedShape } from './manifest.ts';

const PREFIX = 'output.';
const MAX_NAMES = 6;

/** The bytes of each output that was written, or why there are none. */
export type Output =
  { readonly bytes: ReadonlyMap<string, Uint8Array> } | { readonly skip: string } | { readonly error: string };

/** The files that are outputs of some other export. Throws a `UsageError` if the folder cannot be this one's outputs. */
export async function foreignOutputs(outputs: string, folder: string, { cases, seed }: Manifest): Promise<string[]> {
  const names = (await readdir(outputs).catch(cannotRead(outputs))).filter((name) => CASE_FILE.test(name));
  if (isSameFile(outputs, folder))
    throw new UsageError(`${outputs} is the export itself. Name second the folder that the other machine wrote`);
  const ours = new Set(cases.map(({ file }) => file));
  const foreign = names.filter((name) => !ours.has(name));
  if (foreign.length === 0 || foreign.length < names.length) return foreign;
  throw new UsageError(
    `${outputs} has outputs of another export, such as ${foreign[0]}, and none of ${folder}, whose seed is ${seed}. Name the export that they are for, or run this one`,
  );
}

function tensorProblem(operand: ExportedOperand, tensors: readonly FileTensor[]): string | undefined {
  const name = PREFIX + operand.name;
  const tensor = tensors.find((each) => each.name === name);
  if (tensor === undefined) {
    const held = tensors.map((each) => each.name);
    return operand.optional ? undefined : `it has no tensor ${name}; it has ${listSome(held, MAX_NAMES) || 'none'}`;
  }
  const { dtype, shape } = layoutOf({ dtype: operand.dtype, shape: storedShape(operand) });
  if (tensor.typeName !== dtype) return `${name} has the dtype ${tensor.typeName}, and must have ${dtype}`;
  if (tensor.shape.join() === shape.join()) return undefined;
  const padding = operand.row_stride === undefined ? '' : ", with its rows' padding";
  return `${name} has the shape [${tensor.shape.join(', ')}], and must have [${shape.join(', ')}]${padding}`;
}

/** Throws a `UsageError` that starts with the path, if the file is malformed. */
async function readFile(path: string, entry: ExportedCase, seed: number): Promise<Output> {
  const { file, tensors, metadata } = await readSafetensorsHeader(path);
  try {
    // A runner need not copy the case's metadata. If it does, a renamed file shows.
    if ((metadata.case ?? entry.id) !== entry.id || Number(metadata.seed ?? seed) !== seed)
      throw file.error('its metadata is that of another case or seed');
    if (metadata.error !== undefined) return { error: metadata.error.trim() || 'the runner failed, without a reason' };
    if (metadata.skip !== undefined) return { skip: metadata.skip.trim() || 'not supported' };

    const operands = entry.operands.filter(({ access }) => access !== 'read');
    const problem = operands.map((operand) => tensorProblem(operand, tensors)).find(Boolean);
    if (problem !== undefined) throw file.error(problem);
    const spare = file.size - tensors.reduce((last, { end }) => Math.max(last, end), 0);
    if (spare > 0) throw file.error(`it has ${spare} bytes more than its header lists`);
    const bytes = new Map<string, Uint8Array>();
    for (const { name, start, end } of tensors.filter((tensor) => tensor.name.startsWith(PREFIX))) {
      const output = name.slice(PREFIX.length);
      // A misspelt optional output would go unjudged.
      if (!operands.some((operand) => operand.name === output)) throw file.error(`the case has no ${name}`);
      bytes.set(output, await file.read(name, start, end - start));
    }
    return { bytes };
  } finally {
    await file.close();
  }
}

/** An error has the path on a line of its own, since errors are grouped by their first line. */
export async function readOutput(outputs: string, entry: ExportedCase, seed: number): Promise<Output> {
  const path = join(outputs, entry.file);
  if (!existsSync(path)) return { error: `the output file is missing\n${path}` };
  try {
    return await readFile(path, entry, seed);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    // The reader's advice is for checkpoints.
    const problem = error.message
      .split(`${path}: `)
      .at(-1)
      ?.replace(/[.:] download .*/i, '');
    return { error: `the output file is malformed: ${problem}\n${path}` };
  }
}
