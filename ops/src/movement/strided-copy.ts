import type { FaultOf, InputsOf, OperandTable, OutputsOf, ParamsOf } from '@opdiff/harness/spec';
import { CONVENTIONS, elements, exact, OpSpec, readValues, size, UNUSED, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { withChanged } from '../fault-tools.ts';
import { EXACT, NEW_VALUES, OLD_VALUES, POISON } from './moved.ts';

type Side = 'x' | 'y';
type Walk = Readonly<
  Record<'outer' | 'middle' | 'inner' | `${Side}_${'offset' | 'outer' | 'middle' | 'inner'}`, number>
>;

/** One past the last element that the copy touches. */
function reach(side: Side, walk: Walk): number {
  const steps = (['outer', 'middle', 'inner'] as const).map((axis) => (walk[axis] - 1) * walk[`${side}_${axis}`]);
  return walk[`${side}_offset`] + steps[0] + steps[1] + steps[2] + 1;
}

function eachStep(walk: Walk, visit: (from: number, to: number) => void): void {
  for (let a = 0; a < walk.outer; a++) {
    for (let b = 0; b < walk.middle; b++) {
      const from = walk.x_offset + a * walk.x_outer + b * walk.x_middle;
      const to = walk.y_offset + a * walk.y_outer + b * walk.y_middle;
      for (let c = 0; c < walk.inner; c++) visit(from + c * walk.x_inner, to + c * walk.y_inner);
    }
  }
}

const params = {
  outer: size('steps along the outer axis', { default: 2, drawUpTo: 9 }),
  middle: size('steps along the middle axis', { default: 3, drawUpTo: 17 }),
  inner: size('steps along the inner axis', { default: 5, drawUpTo: 70 }),
  x_count: size('elements of x', { default: (sizes) => reach('x', sizes as Walk), drawUpTo: 2000 }),
  y_count: size('elements of y', { default: (sizes) => reach('y', sizes as Walk), drawUpTo: 2000 }),
  x_offset: size('the first element read', { default: 0, min: 0, drawUpTo: 70 }),
  x_outer: size('the outer stride of x', { default: (s) => s.middle * s.x_middle, min: 0, drawUpTo: 300 }),
  x_middle: size('the middle stride of x', { default: (s) => s.inner * s.x_inner, min: 0, drawUpTo: 70 }),
  x_inner: size('the inner stride of x', { default: 1, min: 0, drawUpTo: 9 }),
  y_offset: size('the first element written', { default: 0, min: 0, drawUpTo: 70 }),
  y_outer: size('the outer stride of y', { default: (s) => s.middle * s.y_middle, drawUpTo: 300 }),
  y_middle: size('the middle stride of y', { default: (s) => s.inner * s.y_inner, drawUpTo: 70 }),
  y_inner: size('the inner stride of y', { default: 1, drawUpTo: 3 }),
  act_type: CONVENTIONS.act_type,
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ x_count }) => ({ x_count }) },
  y: { access: 'update', type: 'act_type', shape: ({ y_count }) => ({ y_count }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

/** The least values that fit, each given those before it. y's strides nest, so that a kernel can invert them. */
function leastValues(params: Params): Pick<Params, 'y_middle' | 'y_outer' | 'x_count' | 'y_count'> {
  const innerSpan = params.y_inner * (params.inner - 1) + 1;
  const y_middle = Math.max(params.y_middle, innerSpan);
  const y_outer = Math.max(params.y_outer, y_middle * (params.middle - 1) + innerSpan);
  const x_count = Math.max(params.x_count, reach('x', params));
  return {
    y_middle,
    y_outer,
    x_count,
    y_count: Math.max(params.y_count, reach('y', { ...params, y_middle, y_outer })),
  };
}

export class StridedCopy extends OpSpec<typeof params, Operands> {
  readonly name = 'strided_copy';
  readonly formula =
    'y[y_offset + a·y_outer + b·y_middle + c·y_inner] = x[x_offset + a·x_outer + b·x_middle + c·x_inner]';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    uniform: { about: 'x in ±2, over a y in ±1', draw: () => ({ x: NEW_VALUES, y: OLD_VALUES }) },
    poisoned: {
      about: 'y holds poison, and so does x where it is not read',
      draw(params) {
        const read = new Set<number>();
        eachStep(params, (from) => read.add(from));
        return { x: elements((i, stream) => (read.has(i) ? stream.uniform(i, 1, 2) : UNUSED)), y: POISON };
      },
    },
  };

  readonly cases: Spec['cases'] = [
    { why: 'one element', outer: 1, middle: 1, inner: 1 },
    ...each({ why: 'a plain copy around a tile', outer: 1, middle: 1, inner: [63, 64, 65, 257] }),
    { why: 'split: the middle third of each row', outer: 1, middle: 4, inner: 64, x_offset: 64, x_middle: 192 },
    { why: 'split: the second half of each head', outer: 3, middle: 2, inner: 8, x_offset: 8, x_middle: 16 },
    { why: 'join: into the end of each row', outer: 1, middle: 4, inner: 7, y_offset: 6, y_middle: 13 },
    { why: 'join: into the start of each row', outer: 1, middle: 4, inner: 6, y_middle: 13, y_count: 52 },
    { why: 'transpose tokens and heads', outer: 3, middle: 5, inner: 8, x_outer: 8, x_middle: 24 },
    { why: 'transpose a matrix past a tile', outer: 1, middle: 33, inner: 17, x_middle: 1, x_inner: 33 },
    { why: 'reverse all three axes', outer: 2, middle: 3, inner: 4, x_outer: 1, x_middle: 2, x_inner: 6 },
    { why: 'broadcast a row', outer: 2, middle: 4, inner: 9, x_outer: 9, x_middle: 0 },
    { why: 'broadcast an element', x_offset: 3, x_outer: 0, x_middle: 0, x_inner: 0 },
    { why: 'interleave: every other half of a 16-bit word stays', y_offset: 1, y_inner: 2 },
    { why: 'gaps on every axis of y', y_offset: 5, y_inner: 3, y_middle: 14, y_outer: 47, y_count: 100 },
    { why: 'gaps and what is overwritten must not matter', x_inner: 2, y_inner: 2, input: 'poisoned', poison: 'nan' },
    { why: 'strides that nest with no room to spare', y_inner: 3, y_middle: 13, y_outer: 39 },
    { why: 'a float quotient is off at 91 / 7', outer: 15, middle: 1, inner: 7, y_outer: 7, x_outer: 11 },
    { why: 'past 8,192 texels', outer: 1, middle: 2, inner: 8193, x_offset: 1 },
    { why: 'more rows than one dispatch has workgroups', outer: 65_537, middle: 1, inner: 1, x_outer: 2 },
    {
      why: "transpose a prompt's heads",
      outer: 16,
      middle: 512,
      inner: 128,
      x_outer: 128,
      x_middle: 2048,
      level: 'full',
    },
    { why: 'indices past 2²⁴', x_offset: 2 ** 24 + 1, level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    ...(['x_offset', 'y_offset'] as const).map(
      (name): FaultOf<Params, Operands> => ({
        name: `${name[0]}-offset-ignored`,
        class: 'param ignored',
        looksLike: `${name} is ignored`,
        outputs: ({ reference }) => reference({ params: { [name]: 0 } }),
      }),
    ),
    {
      name: 'inner-axis-taken-as-dense',
      class: 'strides',
      looksLike: 'the inner axis is copied as one run, whatever its strides',
      outputs: ({ params, inputs, memory, reference }) =>
        reference({
          params: { x_inner: 1, y_inner: 1 },
          inputs: { x: { ...inputs.x, dtype: 'f64', data: memory('x', 0, params.x_count + params.inner) } },
        }),
    },
    {
      name: 'gaps-zeroed',
      class: 'state between calls',
      looksLike: 'the elements of y that the copy skips are zeroed',
      outputs: withChanged('y', () => 0),
    },
  ];

  override readonly workload: Spec['workload'] = {
    shapes: [{ outer: PROMPT, middle: 8, inner: 256 }],
    shares: ({ outer, middle, inner, x_count, y_count }) => ({
      x: Math.min(1, (outer * middle * inner) / x_count),
      y: (outer * middle * inner) / y_count,
    }),
  };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).strided];

  override problem(params: Params): string | undefined {
    const [first] = Object.entries(this.repair(params));
    if (first === undefined) return undefined;
    const [name, least] = first;
    const reason = name.endsWith('count') ? 'the copy runs past the end' : "y's strides do not nest";
    return `${reason}: raise ${name} to ${least} or more`;
  }

  override repair(params: Params): Partial<Params> {
    const least = Object.entries(leastValues(params));
    return Object.fromEntries(least.filter(([name, value]) => value !== params[name as keyof Params]));
  }

  /** The default copy takes 30 elements, and here they are the last. */
  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'x_count') return { x_offset: value - 30 };
    return size === 'y_count' ? { y_offset: value - 30 } : {};
  }

  reference(inputs: InputsOf<Operands>, params: Params): OutputsOf<Operands> {
    const x = valuesOf(inputs.x);
    const y = readValues(inputs.y, 0, new Float64Array(params.y_count));
    eachStep(params, (from, to) => {
      y[to] = x[from];
    });
    return { y: exact(y) };
  }
}

export const STRIDED_COPY = new StridedCopy();
