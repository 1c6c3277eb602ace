/** The params, operands and inputs that blocks have in common. */
import { seededWeights } from '@opdiff/harness/quant/sources';
import type { Access, Source, WeightType } from '@opdiff/harness/spec';
import { BLOCKS, CONVENTIONS, convention, real, roundUp, size, uniform } from '@opdiff/harness/spec';
import { ladder } from '../attention/rope-frequencies.ts';
import type { RopeInputs } from './net.ts';

/** A relative L2 error says little of a few elements, which may all be near zero by chance. */
export const MIN_WIDTH = 8;

export const BLOCK_SIZES = {
  tokens: size('tokens', { default: 3, drawUpTo: 5, typical: [1] }),
  hidden: size('elements of x and of out, for each token', { default: 16, min: MIN_WIDTH, drawUpTo: 40 }),
};

const STAGES = convention('the kernel is also given the stages, and writes those that it has', [false, true]);

export const BLOCK_CONVENTIONS = { w_type: CONVENTIONS.w_type, act_type: CONVENTIONS.act_type, stages: STAGES };

export const NORM_EPS = real('of every RMS norm', { default: 1e-6, draws: [1e-5, 0.25], range: 'positive' });

type Axes<P> = (params: P) => Readonly<Record<string, number>>;

/** The names of size params, as for a formula's input; or the axes from the params. */
type Shape<P> = readonly (keyof P)[] | Axes<P>;

function axesOf<P>(shape: Shape<P>): Axes<P> {
  if (typeof shape === 'function') return shape;
  return (params) => Object.fromEntries(shape.map((axis) => [axis, Number(params[axis])]));
}

export function operand<const A extends Access, const Type extends string, P>(
  access: A,
  type: Type,
  shape: Shape<P>,
): { access: A; type: Type; shape: Axes<P> } {
  return { access, type, shape: axesOf(shape) };
}

export function stage<P>(shape: Shape<P>): {
  access: 'write';
  type: 'act_type';
  shape: Axes<P>;
  optional: true;
  present(params: { stages: boolean }): boolean;
} {
  return { ...operand('write', 'act_type', shape), optional: true, present: ({ stages }) => stages };
}

/** Weights that keep their input's size. */
export const MATRIX: Source = (target, stream) =>
  seededWeights(1 / Math.sqrt(target.shape[target.shape.length - 1]))(target, stream);

export const NORM_WEIGHT = uniform(0.5, 1.5);
export const ACTIVATIONS = uniform(-2, 2);

function commonDivisor(a: number, b: number): number {
  return b === 0 ? a : commonDivisor(b, a % b);
}

/** The least size from `size` up, `count` of which make whole quant blocks. */
export function inWholeBlocks(size: number, w_type: WeightType, count = 1): number {
  const { elements } = BLOCKS[w_type];
  return roundUp(size, elements / commonDivisor(elements, count));
}

/** The repairs that change something. */
export function changesTo<P extends object>(params: P, repaired: Partial<P>): Partial<P> {
  const changes = Object.entries(repaired).filter(([name, value]) => params[name as keyof P] !== value);
  return Object.fromEntries(changes) as Partial<P>;
}

const THETA = 10_000;
/** The input family whose frequencies follow no theta, as under YaRN. */
export const ODD_TABLE = 'odd_table';

export function frequencyTable(rotary_dim: number, input: string): Source {
  return input === ODD_TABLE ? uniform(0.01, 1) : ladder({ theta: THETA, rotary_dim });
}

/** A block's tokens are consecutive, and its frequencies mostly follow theta, which some ropes need. */
export function rotationOf(turn: Omit<RopeInputs, 'theta' | 'either'>, input: string): RopeInputs {
  const either = { frequencies: input === ODD_TABLE ? [] : ['theta'], position_order: ['consecutive'] };
  return { ...turn, theta: THETA, either };
}
