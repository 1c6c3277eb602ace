/** The cases that every formula gets. */
import {
  type Case,
  completeParams,
  operandsOf,
  repairedCase,
  type SomeParams,
  sizesOf,
  switchedOn,
  workOf,
} from '../case.ts';
import { maxWorkOf, type Row, thinRow } from '../case-maker.ts';
import type { OpSpec } from '../op-spec.ts';
import type { ChoiceParam, Param, Params, SizeParam } from '../params.ts';
import { TERMS_SWEPT } from './probes.ts';
import { type Formula, lastOf, stepsOf } from './step.ts';
import { reductionsOf } from './sweeps.ts';

type Traced = OpSpec & { formulaAt(params: Params): Formula };

/** Around vector widths. One axis takes each of these while another is around a tile. */
const SHORT_EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17];
const TILE_EDGES = [31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257, 1023, 1040];
/** Where a texture's row ends. */
const PAST_TEXELS = 8200;
/** A ragged end after many tiles, for the exact probes. */
const PROBE_EDGES = [33, 1031];
/** A formula that loops over an axis has steps for each round, and goes no further than this. */
const MAX_UNROLLED = 129;
/** Every place along a sum of these lengths decides an output. The longer ones are for narrow kernels. */
const SWEPT_LENGTHS = [261, 1031, 4133];
const LONGEST_SUM = 65_571;
/** Enough for the rows' own roundings to average out. */
const SPREAD_ROWS = 259;

/** Times what the default level takes: a narrow kernel has no cheaper way to show a lost term. */
const NARROW_WORK = 4;

class CaseMaker {
  readonly defaults: Case;
  readonly sizes: readonly (readonly [string, SizeParam])[];
  private readonly spec: Traced;

  constructor(spec: Traced, defaults: Case) {
    this.spec = spec;
    this.defaults = defaults;
    this.sizes = sizesOf(spec);
  }

  /** Whether `measure` of a case changes when this size grows. */
  follows(name: string, measure: (params: Params) => string | number): boolean {
    const { params } = this.defaults;
    const larger = repairedCase(this.spec, { [name]: 2 * Number(params[name]) + 2 });
    return larger !== undefined && measure(larger.params) !== measure(params);
  }

  row(why: string, fixed: SomeParams, others?: SomeParams): Row[] {
    return thinRow(this.spec, why, fixed, others);
  }

  /** The row for narrow kernels, unless it is too large even for those. */
  readonly narrow = (row: Row): Row => {
    const work = workOf({ spec: this.spec, params: completeParams(this.spec, row) });
    return work > NARROW_WORK * maxWorkOf(this.spec).default ? row : { ...row, level: 'narrow' };
  };

  /** The sizes that some operand's shape follows. */
  get axes(): string[] {
    const shapesAt = (params: Params): string =>
      JSON.stringify(operandsOf(this.spec, params).map(({ shape }) => shape));
    return this.sizes.map(([name]) => name).filter((name) => this.follows(name, shapesAt));
  }

  isReduced(name: string): boolean {
    const lengthsAt = (params: Params): string =>
      reductionsOf(this.spec.formulaAt(params))
        .map(({ args }) => lastOf(args[0]))
        .join();
    return this.follows(name, lengthsAt);
  }

  /** The most that a size may be. */
  limitOf(name: string): number {
    return this.follows(name, (params) => stepsOf(this.spec.formulaAt(params)).length) ? MAX_UNROLLED : Infinity;
  }
}

function axisRows(spec: Traced, maker: CaseMaker, axes: readonly string[], name: string): Row[] {
  const [most, isSummed] = [maker.limitOf(name), maker.isReduced(name)];
  const within = (size: number): boolean => size <= most;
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
    ...(within(PAST_TEXELS) ? maker.row(`${name} past 8,192 texels`, { [name]: PAST_TEXELS }) : []),
  ];
}

const isChoice = (param: Param): param is ChoiceParam => param.kind === 'choice' || 'unasked' in param;

/** Each value of each real and each choice, but the default. */
export function settingsOf({ params }: OpSpec): Params[] {
  return Object.entries(params).flatMap(([name, param]) => {
    const values = param.kind === 'real' ? param.draws : isChoice(param) ? param.values.slice(1) : [];
    return values.map((value) => switchedOn({ params }, { [name]: value }));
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
  const { axes } = maker;
  const all = (size: number): SomeParams => Object.fromEntries(axes.map((name) => [name, size]));
  return [
    ...maker.row('one element', all(1)),
    ...maker.row('equal sizes hide swapped axes from the shapes', all(4)),
    ...[33, 65].flatMap((size) => maker.row('a ragged tile on every axis', {}, all(size))),
    ...axes.flatMap((name) => axisRows(spec, maker, axes, name)),
    ...maker.sizes
      .filter(([name]) => !axes.includes(name))
      .flatMap(([name, { min = 1, drawUpTo }]) =>
        [min, min + 1, drawUpTo].flatMap((size) => maker.row(`${name}=${size}`, { [name]: size })),
      ),
    ...Object.entries(spec.families).flatMap(([input, { about }]) => maker.row(about, { input })),
    ...settingRows(spec, maker),
  ];
}

/** A sweep along `name` needs as many rows as it has classes. They may lie along any axis that shares an input with it. */
function coveringRows(
  spec: Traced,
  maker: CaseMaker,
  name: string,
  input: string,
  length: number,
  terms: number,
): Row[] {
  const shared = operandsOf(spec, maker.defaults.params).filter(
    ({ access, axes }) => access !== 'write' && axes.includes(name),
  );
  const partners = maker.axes.filter((axis) => axis !== name && shared.some(({ axes }) => axes.includes(axis)));
  const why = `every term along ${name} decides an output`;
  return (partners.length > 0 ? partners : [name]).flatMap((partner) =>
    maker.row(why, { [partner]: Math.min(Math.ceil(length / terms), maker.limitOf(partner)), [name]: length, input }),
  );
}

/** The rows of one sum's sweep. Where its rows are too few, the plan adds further turns to those for narrow kernels. */
function sweepRows(spec: Traced, maker: CaseMaker, input: string): Row[] {
  const { cover, suits } = spec.families[input];
  const lengthAt = (params: Params): number => (suits?.(params) && cover?.(params).length) || 0;
  const along = (name: string): Row[] => {
    const lengths = SWEPT_LENGTHS.filter((length) => length <= maker.limitOf(name));
    const rows = lengths.flatMap((length, index) =>
      coveringRows(spec, maker, name, input, length, TERMS_SWEPT).map((row) => (index > 0 ? maker.narrow(row) : row)),
    );
    const longest =
      lengths.length > 0 ? maker.row(`the end of a long ${name} counts`, { [name]: LONGEST_SUM, input }) : [];
    return [...rows, ...longest.map(maker.narrow)];
  };
  const names = maker.axes.filter((name) => maker.follows(name, lengthAt));
  if (names.length > 0) return names.flatMap(along);
  const rows = Math.ceil(lengthAt(maker.defaults.params) / TERMS_SWEPT);
  return [{}, ...maker.axes.map((name) => ({ [name]: Math.min(rows, maker.limitOf(name)) }))]
    .flatMap((sizes) => maker.row('every term of a sum of fixed length decides an output', { ...sizes, input }))
    .map(maker.narrow);
}

/** The probes of a scale, along an axis that is summed. */
function scaleRows(spec: Traced, maker: CaseMaker, name: string): Row[] {
  const long = (why: string, length: number, input: string): Row[] =>
    input in spec.families && maker.limitOf(name) >= length
      ? maker.row(why, { [name]: length, input }).map(maker.narrow)
      : [];
  return [
    ...coveringRows(spec, maker, name, 'lone', 67, 1),
    ...long('a long row pins the scale too', 4133, 'exact_scores'),
    ...long('small weights add up', LONGEST_SUM, 'long_tail'),
    ...maker.row('a lone term shows a wrong scale', { [name]: 64, input: 'lone' }),
  ];
}

/** The cases of the probe families. */
export function probeCases(spec: Traced): Row[] {
  const defaults = repairedCase(spec, {});
  if (defaults === undefined) return [];
  const maker = new CaseMaker(spec, defaults);
  const { axes } = maker;
  const has = (input: string): boolean => input in spec.families;
  const usualSizes = Object.fromEntries(axes.map((name) => [name, defaults.params[name]]));
  const summedAt = (size: number): SomeParams =>
    Object.fromEntries(axes.filter((name) => maker.isReduced(name)).map((name) => [name, size]));
  const widest = axes.findLast((name) => !maker.isReduced(name) && maker.limitOf(name) === Infinity);
  const choices = [{}, ...settingsOf(spec).filter((setting) => typeof Object.values(setting).at(-1) !== 'number')];
  return [
    ...Object.keys(spec.families)
      .filter((input) => /^sweep(_\d+)?$/.test(input))
      .flatMap((input) => sweepRows(spec, maker, input)),
    ...axes.filter((name) => has('lone') && maker.isReduced(name)).flatMap((name) => scaleRows(spec, maker, name)),
    ...choices.flatMap((choice) =>
      maker.row('numbers that no format rounds', { ...choice, ...(widest && { [widest]: 2053 }), input: 'held' }),
    ),
    ...axes
      .filter((name) => !maker.isReduced(name) && maker.limitOf(name) === Infinity)
      .flatMap((name) =>
        maker.row('a wrong scale shows over many rows', { ...usualSizes, [name]: SPREAD_ROWS, input: 'many_rows' }),
      )
      .map(maker.narrow),
    ...choices
      .flatMap((choice) => maker.row('a cap must not be there', { ...choice, input: 'huge' }))
      .map(maker.narrow),
    ...['exact_scores', 'below_masks', 'far_below']
      .filter(has)
      .flatMap((input) => maker.row('scores that no rounding blurs', { input })),
    // The root of a head's size is then a power of two, and scaling by it rounds nothing.
    ...(has('exact_scores') && has('sweep_2') ? [16, 64] : []).flatMap((size) =>
      maker.row('a scale that no rounding blurs', { ...summedAt(size), input: 'exact_scores' }),
    ),
  ];
}

/** A formula that loops over an axis is not taken past the count limits. */
export function isUnrolled(spec: Traced): boolean {
  const defaults = repairedCase(spec, {});
  const maker = defaults && new CaseMaker(spec, defaults);
  return maker?.sizes.some(([name]) => maker.limitOf(name) < Infinity) ?? false;
}
