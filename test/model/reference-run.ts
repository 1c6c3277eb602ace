import type { Model } from '@opdiff/engine/model';
import { ReferenceSequence } from '@opdiff/engine/reference';
import { valuesOf } from '@opdiff/harness/tensor';

const PROMPT = [3, 1, 4, 1, 5, 9, 2, 6, 5];
const ROOM = { capacity: PROMPT.length, chunk: PROMPT.length, cacheLayout: 'head_major' } as const;

/** The last token's. */
export async function logitsOf(model: Model): Promise<Float64Array> {
  return (await new ReferenceSequence(model, ROOM).run(PROMPT)).logits;
}

export async function stagesOf(model: Model): Promise<Record<string, number[]>> {
  const stages: Record<string, number[]> = {};
  await new ReferenceSequence(model, ROOM).run(PROMPT, ({ name }, tensor) => {
    stages[name] = [...valuesOf(tensor)];
  });
  return stages;
}
