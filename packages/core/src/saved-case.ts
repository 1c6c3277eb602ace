import { createHash } from 'node:crypto';
import { join } from 'node:path';
import type { LazyTensor } from '@opdiff/checkpoints/checkpoint';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { radiusIn } from '@opdiff/harness/compare';
import type { Rerun } from '@opdiff/harness/diagnose/witness';
import type { Finding } from '@opdiff/harness/report';
import type { Tensor } from '@opdiff/harness/tensor';

const SAVED_CASE_VERSION = 1;

function lazy(name: string, tensor: Tensor): LazyTensor {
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

/** Writes a finding's smallest case as one safetensors file in the folder, and gives its path. */
export async function saveCase(folder: string, finding: Finding, run: Rerun, seed: number): Promise<string> {
  const { backend, kernel, name, smallest, reason, diagnosis, repeat } = finding;
  const hash = createHash('sha256')
    .update(JSON.stringify([backend, kernel, smallest, reason, seed]))
    .digest('hex');
  const stem = `${backend.slice(0, 60)}-${name}`.replace(/^\W+|[^\w.-]+/g, '_');
  const path = join(folder, `${stem}-${hash.slice(0, 8)}.safetensors`);
  await writeSafetensors(path, tensorsOf(run), {
    format: 'opdiff-case',
    version: String(SAVED_CASE_VERSION),
    op: name,
    case: smallest,
    params: JSON.stringify(run.drawn.params),
    seed: String(seed),
    backend,
    ...(kernel && { kernel }),
    reason,
    ...(diagnosis && { diagnosis }),
    repeat,
  });
  return path;
}
