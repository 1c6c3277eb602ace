/** Every fault once more, inside kernels such as people write for GPUs: of 16 or 8 bits, and for whole tiles only. */
import { conventionsOf, workOf } from '../case.ts';
import { QUANTIZED_TYPES } from '../conventions.ts';
import type { Accepts } from '../device.ts';
import { toEightBits } from '../diagnose/error-shape.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { changed } from '../plan/search.ts';
import type { Precision } from '../precision.ts';
import { DrawnCase } from '../trial/draw.ts';
import type { Simulation } from './device.ts';
import { type Mutant, mutantOf, mutantsOf, rightValues } from './mutant.ts';
import { checkFaults, type FaultScore } from './score.ts';
import { slipsOf } from './slips.ts';
import { plannedCases, survivors } from './survivors.ts';

interface NarrowKind {
  readonly name: string;
  readonly precision: Partial<Precision>;
  /** What activations and caches are stored in. */
  readonly storage: string;
}

export const NARROW_KINDS: readonly NarrowKind[] = [
  { name: 'bf16', precision: { operands: 'bf16' }, storage: 'bf16' },
  { name: 'f16', precision: { operands: 'f16' }, storage: 'f16' },
  { name: '8-bit', precision: { operands: 'q8' }, storage: 'f32' },
];

export interface NarrowScore extends FaultScore {
  readonly precision: string;
}

const HEADS = [64, 128];
const TILE = 32;
/** Diagnosis is scored on the cases up to this size. The others only show whether a fault is caught. */
const MAX_WORK_DIAGNOSED = 2 ** 17;

function isTiled(params: Params): boolean {
  const heads = ['head_dim', 'key_dim', 'value_dim'].filter((name) => name in params);
  const hasWholeTiles = !('w_type' in params && 'cols' in params) || Number(params.cols) % TILE === 0;
  return hasWholeTiles && heads.every((name) => HEADS.includes(Number(params[name])));
}

const isQuantized = (type: unknown): boolean => QUANTIZED_TYPES.some((each) => each === type);

function shellOf(spec: OpSpec, { precision, storage }: NarrowKind): Omit<Simulation, 'name' | 'compute'> {
  const conventions = conventionsOf(spec);
  const stored = ['act_type', 'cache_type'].filter((name) => conventions[name]?.includes(storage));
  // A quantized cache has faults of its own, which no cache of floats can show.
  const typesOf = (name: string): Accepts[string] => [storage, ...conventions[name].filter(isQuantized)];
  const accepts: Accepts = Object.fromEntries(stored.map((name) => [name, typesOf(name)]));
  // Products and attention run on tensor cores, which truncate.
  const truncates = storage === 'bf16' && ('w_type' in spec.params || 'heads' in spec.params);
  return { precision: truncates ? { ...precision, rounding: 'any' } : precision, accepts, supports: isTiled };
}

function quantizing(mutant: Mutant, toCode: (steps: number) => number): Mutant {
  const compute: Mutant['compute'] = (drawn, history) => {
    const inputs = { ...drawn.inputs, x: toEightBits(TILE, toCode)(drawn.inputs.x) };
    return mutant.compute(Object.assign(new DrawnCase(drawn, drawn.operands), { inputs }), history);
  };
  return { ...mutant, compute };
}

/** Right, but for how it finds the codes. Each is nudged, so that the largest input of a block keeps its 127. */
function quantizerSlips(): Mutant[] {
  const ways = { floors: Math.floor, truncates: Math.trunc };
  return Object.entries(ways).map(([way, toWhole]) => {
    const right: Mutant = { name: `quantizer-${way}`, class: 'formula', specific: false, compute: rightValues };
    return quantizing(right, (steps) => (Math.abs(steps) > 126.999 ? Math.round(steps) : toWhole(steps)));
  });
}

/** Leaves out the faults that an f32 kernel of the same shapes could have without any effect. */
export async function checkNarrowFaults(spec: OpSpec, kind: NarrowKind, seed: number): Promise<NarrowScore[]> {
  const takesBlocks = 'w_type' in spec.params && spec.operands.x?.type === 'act_type' && spec.finalOutput === undefined;
  const isQ8 = kind.precision.operands === 'q8';
  if (isQ8 && !takesBlocks) return [];
  const shell = shellOf(spec, kind);
  const cases = await plannedCases(spec, shell, seed);
  const small = cases.filter((testCase) => workOf(testCase) <= MAX_WORK_DIAGNOSED);
  const large = cases.filter((testCase) => workOf(testCase) > MAX_WORK_DIAGNOSED).sort((a, b) => workOf(a) - workOf(b));
  // A fault of rounding is no fault in a kernel that declares it.
  const known = mutantsOf(spec).filter((mutant) => mutant.class !== 'precision' && mutant.name !== 'scale-off');
  const plain = [...known, ...slipsOf(spec).map((slip) => mutantOf(slip, false))];
  const inside = isQ8 ? [...plain.map((mutant) => quantizing(mutant, Math.round)), ...quantizerSlips()] : plain;
  // A whole block that truncates may honestly be 2% off.
  const isNearest = (index: number): boolean => spec.finalOutput !== undefined && index >= known.length;
  const mutants = inside.map((mutant, index) => ({
    ...mutant,
    ...shell,
    ...(isNearest(index) && { precision: kind.precision }),
  }));
  const scores = await checkFaults(spec, { seed, cases: small }, mutants);
  const open = mutants.filter((_, index) => !scores[index].caught);
  const missed = survivors(open, large, seed);
  const inF32 = [...small, ...large].flatMap((testCase) =>
    changed(testCase, { act_type: 'f32', ...(!isQuantized(testCase.params.cache_type) && { cache_type: 'f32' }) }),
  );
  const twins = plain.filter((_, index) => missed.includes(mutants[index]));
  const idle = survivors(twins, inF32, seed);
  return scores.flatMap((score, index) => {
    if (idle.includes(plain[index])) return [];
    return { ...score, caught: !missed.includes(mutants[index]), precision: kind.name };
  });
}
