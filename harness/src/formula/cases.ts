/** The cases that every formula gets. */
import { type Case, operandsOf, repairedCase, type SomeParams, workOf } from '../case.ts';
import type { EdgeCase, OpSpec } from '../op-spec.ts';
import type { Params, SizeParam } from '../params.ts';
import { type Formula, stepsOf } from './step.ts';

type Traced = OpSpec & { formulaAt(params: Params): Formula };
type Row = EdgeCase<Params>;

/** Around vector widths. One axis takes each of these while another is around a tile. */
const SHORT_EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17];
const TILE_EDGES = [31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257, 1023, 1040];
const COUNT_LIMITS = [
  { why: 'past 8,192 texels', size: 8200 },
  { why: 'past 65,535 workgroups', size: 65_537 },
];
/** A ragged end after many tiles, for the exact probes. */
const PROBE_EDGES = [33, 1031];
/** A formula that loops over an axis has steps for each round, and goes no further than this. */
const MAX_UNROLLED = 129;
/** Other axes shrink until a case is this small. One that stays too large is for the full level, or for nobody. */
const MAX_WORK = { wanted: 2 ** 15, default: 2 ** 22, full: 2 ** 28 };

class CaseMaker {
  readonly defaults: Case;
  readonly sizes: readonly (readonly [string, SizeParam])[];
  private readonly spec: Traced;

  constructor(spec: Traced, defaults: Case) {
    this.spec = spec;
    this.defaults = defaults;
    this.sizes = Object.entries(spec.params).flatMap(([name, param]) =>
      param.kind === 'size' ? [[name, param] as const] : [],
    );
  }

  /** Whether `measure` of a case changes when this size grows. */
  follows(name: string, measure: (params: Params) => string | number): boolean {
    const { params } = this.defaults;
    const larger = repairedCase(this.spec, { [name]: 2 * Number(params[name]) + 2 });
    return larger !== undefined && measure(larger.params) !== measure(params);
  }

  /** No row if the sizes are impossible. `fixed` holds, and the other sizes give way. */
  row(why: string, fixed: SomeParams, others: SomeParams = {}): Row[] {
    const given = { ...others, ...fixed };
    for (const [name, { min = 1 }] of this.sizes) if (Number(given[name]) < min) given[name] = min;
    for (;;) {
      const testCase = repairedCase(this.spec, given);
      if (testCase === undefined) return [];
      const sizeOf = (name: string): number => Number(given[name] ?? testCase.params[name]);
      const [largest] = this.sizes
        .filter(([name, { min = 1 }]) => !(name in fixed) && sizeOf(name) > Math.max(min, 2))
        .sort(([a], [b]) => sizeOf(b) - sizeOf(a));
      const work = workOf(testCase);
      if (work > MAX_WORK.wanted && largest !== undefined) {
        const [name, { min = 1 }] = largest;
        given[name] = Math.max(min, Math.ceil(sizeOf(name) / 2));
        continue;
      }
      if (work > MAX_WORK.full) return [];
      const sizes = this.sizes.map(([name]) => [name, testCase.params[name]]);
      const level = work > MAX_WORK.default ? { level: 'full' } : {};
      return [{ ...given, ...Object.fromEntries(sizes), ...level, why, derived: true }];
    }
  }
}

function axisRows(spec: Traced, maker: CaseMaker, axes: readonly string[], name: string, isSummed: boolean): Row[] {
  const unrolls = maker.follows(name, (params) => stepsOf(spec.formulaAt(params)).length);
  const within = (size: number): boolean => !unrolls || size <= MAX_UNROLLED;
  const others = axes.filter((other) => other !== name);
  const beside = axes[(axes.indexOf(name) + 1) % axes.length];
  const { typical = [] } = spec.params[name] as SizeParam;
  const probes = ['integers', 'sparse'].filter((input) => isSummed && input in spec.families);
  return [
    ...(others.length === 0 ? SHORT_EDGES : []).flatMap((size) =>
      maker.row(`${name} around a vector`, { [name]: size }),
    ),
    ...TILE_EDGES.filter(within).flatMap((size, turn) =>
      maker.row(`${name} around a tile`, { [beside]: SHORT_EDGES[turn % SHORT_EDGES.length], [name]: size }),
    ),
    ...typical.flatMap((size) => maker.row(`${name} as in a real model`, { [name]: size })),
    ...probes.flatMap((input) =>
      PROBE_EDGES.filter(within).flatMap((size) =>
        maker.row(`every term along ${name} counts`, { [name]: size, input }),
      ),
    ),
    ...COUNT_LIMITS.filter(({ size }) => within(size)).flatMap(({ why, size }) =>
      maker.row(`${name} ${why}`, { [name]: size }),
    ),
  ];
}

/** Each value of each real and each choice, but the default. */
export function settingsOf({ params }: OpSpec): Params[] {
  return Object.entries(params).flatMap(([name, param]) => {
    const values = param.kind === 'real' ? param.draws : param.kind === 'choice' ? param.values.slice(1) : [];
    return values.map((value) => ({ [name]: value }));
  });
}

/** A setting may matter only to tiny or to large inputs, as an eps or a limit does. */
function settingRows(spec: OpSpec, maker: CaseMaker): Row[] {
  const inputs = Object.keys(spec.families).filter(
    (input, index) => index === 0 || input === 'tiny' || input === 'large',
  );
  return settingsOf(spec).flatMap((setting) =>
    inputs.flatMap((input) => maker.row('another setting', { ...setting, input })),
  );
}

/** A spec's own families get a case too, so that none is left to chance. */
export function derivedCases(spec: Traced): Row[] {
  const defaults = repairedCase(spec, {});
  if (defaults === undefined) return [];
  const maker = new CaseMaker(spec, defaults);
  const shapesAt = (params: Params): string => JSON.stringify(operandsOf(spec, params).map(({ shape }) => shape));
  const termsAt = (params: Params): string =>
    stepsOf(spec.formulaAt(params))
      .flatMap(({ kind, args }) => (['sum', 'mean', 'matmul', 'cumsum'].includes(kind) ? args[0].shape.slice(-1) : []))
      .join();
  const names = maker.sizes.map(([name]) => name);
  const axes = names.filter((name) => maker.follows(name, shapesAt));
  const all = (size: number): SomeParams => Object.fromEntries(axes.map((name) => [name, size]));
  return [
    ...maker.row('one element', all(1)),
    ...maker.row('equal sizes hide swapped axes from the shapes', all(4)),
    ...[33, 65].flatMap((size) => maker.row('a ragged tile on every axis', {}, all(size))),
    ...axes.flatMap((name) => axisRows(spec, maker, axes, name, maker.follows(name, termsAt))),
    ...maker.sizes
      .filter(([name]) => !axes.includes(name))
      .flatMap(([name, { min = 1, drawUpTo }]) =>
        [min, min + 1, drawUpTo].flatMap((size) => maker.row(`${name}=${size}`, { [name]: size })),
      ),
    ...Object.entries(spec.families).flatMap(([input, { about }]) => maker.row(about, { input })),
    ...settingRows(spec, maker),
  ];
}
