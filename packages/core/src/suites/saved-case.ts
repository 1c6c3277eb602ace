import { createHash } from 'node:crypto';
import { access, constants, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { LazyTensor } from '@opdiff/checkpoints/checkpoint';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import type { Case } from '@opdiff/harness/case';
import { radiusIn } from '@opdiff/harness/compare';
import type { Rerun } from '@opdiff/harness/diagnose/reproduce';
import { UsageError } from '@opdiff/harness/errors';
import { fileProblem } from '@opdiff/harness/node/file-problem';
import { makeFolder } from '@opdiff/harness/node/output';
import type { Finding } from '@opdiff/harness/report';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import type { Tensor } from '@opdiff/harness/tensor';
import { checkReplaceable } from '@opdiff/reports/check-outputs';

const SAVED_CASE_VERSION = 1;
const FORMAT = 'opdiff-case';
/** `BACKEND-OP-HASH.safetensors` */
const FILE_NAME = /-(\w+)-[0-9a-f]{8}\.safetensors$/;

/** What every file of a case says of itself, saved or exported. */
export function caseMetadata({ spec, id, params }: Case, seed: number, kernel?: string): Record<string, string> {
  return {
    format: FORMAT,
    version: String(SAVED_CASE_VERSION),
    op: spec.name,
    case: id,
    params: JSON.stringify(params),
    seed: String(seed),
    ...(kernel && { kernel }),
  };
}

export function lazy(name: string, tensor: Tensor): LazyTensor {
  return { name, dtype: tensor.dtype, shape: tensor.shape, load: () => tensor };
}

function tensorsOf({ drawn, trial }: Rerun): LazyTensor[] {
  const inputs = Object.entries(drawn.inputs).map(([name, tensor]) => lazy(`input.${name}`, tensor));
  const { outputs = {}, expected = {} } = trial.judgement ?? {};
  const judged = Object.entries(outputs).flatMap(([name, got]) => {
    const { value, radius } = expected[name];
    const allowed = value.map((element, index) =>
      radius === undefined ? 0 : radiusIn(got.dtype, element, radius[index]),
    );
    return [
      lazy(`output.${name}`, got),
      lazy(`expected.${name}`, { dtype: 'f64', shape: got.shape, data: value }),
      lazy(`radius.${name}`, { dtype: 'f64', shape: got.shape, data: allowed }),
    ];
  });
  return [...inputs, ...judged];
}

async function isSavedCase(path: string): Promise<boolean> {
  const { metadata, close } = await openSafetensors(path);
  await close();
  return metadata.format === FORMAT;
}

/** Writes a finding's smallest case as one safetensors file in the folder, and notes its path in the finding. */
async function saveCase(folder: string, finding: Finding, run: Rerun, seed: number): Promise<void> {
  const { backend, kernel, name, smallest, reason, diagnosis, repeat } = finding;
  const hash = createHash('sha256')
    .update(JSON.stringify([backend, kernel, smallest, reason, seed]))
    .digest('hex');
  const stem = `${backend.slice(0, 60)}-${name}`.replace(/^\W+|[^\w.-]+/g, '_');
  const path = join(folder, `${stem}-${hash.slice(0, 8)}.safetensors`);
  await writeSafetensors(path, tensorsOf(run), {
    ...caseMetadata(run.drawn, seed, kernel),
    backend,
    reason,
    ...(diagnosis && { diagnosis }),
    repeat,
  });
  finding.savedAs = path;
}

/** Throws a `UsageError` if the folder is not writable, or another file in it has a name that a case could get. */
export async function failureSaver(
  folder: string,
  ops: readonly string[],
  seed: number,
): Promise<OpSuiteOptions['onFinding']> {
  try {
    makeFolder(folder);
    if (!(await stat(folder)).isDirectory()) throw new Error('it is a file');
    await access(folder, constants.R_OK | constants.W_OK);
  } catch (error) {
    throw new UsageError(
      `cannot save failures in ${folder}: ${fileProblem(error)}. Name a folder that you can write to.`,
    );
  }
  for (const name of await readdir(folder)) {
    if (!ops.includes(FILE_NAME.exec(name)?.[1] ?? '')) continue;
    await checkReplaceable({ flag: 'save-failures', path: join(folder, name), isOurs: isSavedCase });
  }
  return (finding, run) => saveCase(folder, finding, run, seed);
}
