/** The inputs on which a call of fixed sizes is run. */
import { type Case, repairedCase } from '../case.ts';
import { isOutOfRange } from '../conventions.ts';
import { type DType, isNarrow } from '../dtype.ts';
import { spread } from '../helpers.ts';
import { isNarrowPrecision } from '../precision.ts';
import type { Level } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { costOfCall } from './call-sizes.ts';
import { furtherTurns } from './turns.ts';

/** What the further inputs of one call may cost together. */
const BUDGET: Readonly<Record<Level, number>> = { quick: 2 ** 16, default: 2 ** 24, full: 2 ** 27 };
/** In f32 the usual input shows nearly every fault, so calls take turns at the others. */
const FURTHER_INPUTS: Readonly<Record<Level, number>> = { quick: 0, default: 2, full: Infinity };

function isNarrowOn(kernel: TestedKernel, testCase: Case): boolean {
  const precision = kernel.knownPrecision(testCase);
  const { act_type = 'f32', cache_type = 'f32' } = testCase.params;
  const isStoredNarrow = [act_type, cache_type].some((type) => isNarrow(type as DType));
  return isStoredNarrow || (precision !== undefined && isNarrowPrecision(precision));
}

/** How many of the op's own cases for narrow kernels have this input. */
function usesAsProbe({ spec, params }: Case): number {
  return spec.cases.filter(({ level, input }) => level === 'narrow' && input === params.input).length;
}

/**
 * The case, and the same sizes on other inputs. At a model's width a narrow kernel's radius hides a lost term of random
 * inputs, so it gets the op's probes first, and one of them whatever it costs. `turn` counts the kernel's calls.
 */
export async function onFurtherInputs(kernel: TestedKernel, call: Case, level: Level, turn: number): Promise<Case[]> {
  const { spec, params } = call;
  const others = Object.keys(spec.families)
    .filter((input) => input !== params.input)
    .flatMap((input) => repairedCase(spec, { ...params, input }) ?? [])
    .filter((each) => !isOutOfRange(each, kernel.knownPrecision(call)));
  const affordable = Math.floor(BUDGET[level] / costOfCall(call));
  if (!isNarrowOn(kernel, call)) {
    return [call, ...(await kernel.supported(spread(others, Math.min(affordable, FURTHER_INPUTS[level]), turn)))];
  }
  const probes = others.sort((a, b) => usesAsProbe(b) - usesAsProbe(a)).slice(0, Math.max(affordable, 1));
  const turns = level === 'quick' ? [] : furtherTurns(probes);
  return [call, ...(await kernel.supported([...probes, ...turns]))];
}
