import type { DeviceInfo } from '@opdiff/harness/device';
import { roundUp } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import type { GraphRun } from '@opdiff/harness/plan/call-routes';
import type { Model } from './model.ts';
import type { CacheShape } from './model-net.ts';
import { pagedShapeFor } from './runtime/cache-layout.ts';

/** A ragged way past a tile of 32. */
const PROMPT_LENGTH = 35;
/** Past 1,024 keys, where attention kernels split their work. */
const LATE_POSITION = 1030;
const CAPACITY_STEP = 256;

/** Both plain layouts, and the paged one of each backend that has a kernel for it. */
function cacheShapes(backends: readonly DeviceInfo[]): CacheShape[] {
  const paged = new Map(backends.flatMap((info) => pagedShapeFor(info) ?? []).map((each) => [each.blockSize, each]));
  return [{ cacheLayout: 'head_major' }, { cacheLayout: 'token_major' }, ...paged.values()];
}

/** For each cache layout: the step after a prompt, a step late in a text, and the prefill. No weight is read. */
export function modelWirings(model: Model, backends: readonly DeviceInfo[], promptLength?: number): GraphRun[][] {
  const { context = Infinity } = model.config;
  const prompt = promptLength ?? Math.max(1, Math.min(PROMPT_LENGTH, context - 1));
  if (prompt >= context) {
    const wanted = `a prompt of ${prompt} tokens and a step after it: use a smaller --prompt-length`;
    throw new UsageError(`${model.name} has a context of ${context} positions, too few for ${wanted}`);
  }
  const late = Math.max(prompt, Math.min(LATE_POSITION, context - 1));
  const capacity = Math.min(context, roundUp(late + 1, CAPACITY_STEP));
  return cacheShapes(backends).map((cache) => {
    const [step, prefill] = [1, prompt].map((tokens) =>
      model.graph(['embedding', ...model.layers, 'last_head'], tokens, { capacity, chunk: prompt, ...cache }),
    );
    return [
      { graph: step, variables: { cache_len: prompt } },
      { graph: step, variables: { cache_len: late } },
      { graph: prefill, variables: { cache_len: 0 } },
    ];
  });
}
