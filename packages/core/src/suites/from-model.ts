import { modelWirings } from '@opdiff/engine/calls';
import { type CallOptions, CallPlan } from '@opdiff/harness/run/call-plan';
import type { SuiteContext } from '@opdiff/harness/suite';
import { withModel } from '../models/open.ts';
import type { OpOptions } from './ops.ts';
import { DEFAULT_MAX_BYTES, sizeProblem } from './size-limit.ts';

/** The calls of a checkpoint or a preset, for the run's backends. Throws a `UsageError` if the model is bad. */
export function planFromModel(
  from: string,
  { weightFormat, promptLength, specs: known = [], maxBytes = DEFAULT_MAX_BYTES }: OpOptions,
  { specs, kernel }: Pick<CallOptions, 'specs' | 'kernel'>,
  { sessions, checkedOnly = [], level }: SuiteContext,
): Promise<CallPlan> {
  const backends = [...sessions, ...checkedOnly].map(({ info }) => info);
  return withModel(from, { weightFormat }, 0, async (model) => {
    return new CallPlan({
      name: model.name,
      wirings: modelWirings(model, backends, promptLength),
      specs,
      kernel,
      replaced: known.filter(({ replacesBuiltIn }) => replacesBuiltIn).map(({ name }) => name),
      level,
      fits: (testCase) => sizeProblem(testCase, maxBytes) === undefined,
    });
  });
}
