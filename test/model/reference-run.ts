import type { Model } from '@opdiff/engine/model';
import { predict } from '@opdiff/engine/reference';
import { valuesOf } from '@opdiff/harness/tensor';

const PROMPT = [3, 1, 4, 1, 5, 9, 2, 6, 5];

/** The last token's. */
export async function logitsOf(model: Model): Promise<Float64Array> {
  return (await predict(model, PROMPT, 1))[0].logits;
}

export async function stagesOf(model: Model): Promise<Record<string, number[]>> {
  const stages: Record<string, number[]> = {};
  await predict(model, PROMPT, 0, ({ name }, tensor) => {
    stages[name] = [...valuesOf(tensor)];
  });
  return stages;
}
