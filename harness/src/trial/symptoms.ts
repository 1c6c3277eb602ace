/** How a case fails, in terms that do not depend on the bounds, so that the gate can hold a known failure to them. */
import { elementRatios } from '../compare.ts';
import type { Result } from '../report.ts';
import { valuesOf } from '../tensor.ts';
import type { Judgement } from './judge.ts';
import type { TrialResult } from './trial.ts';

type Symptoms = Pick<Result, 'symptoms' | 'error'>;

/** The error is that of the wrong elements, in the output where it is largest. One that is not finite counts as zero. */
function ofWrongValues({ outputs, expected }: Judgement): Required<Symptoms> {
  const symptoms = new Set(['wrong']);
  let error = 0;
  for (const [name, output] of Object.entries(outputs)) {
    const got = valuesOf(output);
    const { value } = expected[name];
    const ratios = elementRatios(output.dtype, got, expected[name]);
    let [missed, wanted] = [0, 0];
    for (let i = 0; i < got.length; i++) {
      if (Number.isFinite(value[i])) wanted += value[i] ** 2;
      if (ratios[i] <= 1) continue;
      if (!Number.isFinite(got[i])) symptoms.add(Number.isNaN(got[i]) ? 'nan' : 'infinity');
      if (Number.isFinite(value[i])) missed += ((Number.isFinite(got[i]) ? got[i] : 0) - value[i]) ** 2;
    }
    // Where zeros are right, the error is absolute.
    error = Math.max(error, Math.sqrt(missed / (wanted || 1)));
  }
  return { symptoms: [...symptoms].sort().reverse(), error };
}

export function symptomsOf(trial: TrialResult): Symptoms {
  if (trial.symptom === undefined) return {};
  if (trial.status === 'error' || trial.symptom === 'unstable') return { symptoms: [trial.symptom] };
  const values = trial.judgement.wrong > 0 ? ofWrongValues(trial.judgement) : undefined;
  return { symptoms: [...(values?.symptoms ?? []), ...trial.damage], error: values?.error };
}
