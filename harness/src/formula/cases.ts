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
import { type Formula, lastOf, stepsOf } from './step.ts';
import { reductionsOf } from './sweeps.ts';

export type Traced = OpSpec & {
  formulaAt(params: Params): Formula;
  /** For each input of indices: the size that they count along, and the sizes of its own axes. */
  readonly indexed?: readonly (readonly [string, ...string[]])[];
};

/** Around vector widths. One axis takes each of these while another is around a tile. */
const SHORT_EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17];
const TILE_EDGES = [31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257, 1023, 1040];
/** Where a texture's row ends. */
const PAST_TEXELS = 8200;
/** A ragged end after many tiles, for the exact probes. */
const PROBE_EDGES = [33, 1031];
/** Half of the indices along this need more than 16 bits, as in a real vocabulary. */
const PAST_16_BITS = 131_101;
/** A formula that loops over an axis has steps for each round, and goes no further than this. */
const MAX_UNROLLED = 129;
/** Times what the default level takes: a narrow kernel has no cheaper way to show a lost term. */
const NARROW_WORK = 4;

export class CaseMaker {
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

  /** A long row for narrow kernels, if the op has that family and can go so far. */
  long(why: string, name: string, length: number, input: string): Row[] {
    const canGo = input in this.spec.families && length <= this.limitOf(name);
    return canGo ? this.row(why, { [name]: length, input }).map(this.narrow) : [];
  }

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

function indexRows({ indexed = [] }: Traced, maker: CaseMaker): Row[] {
  return indexed
    .filter(([name]) => maker.limitOf(name) === Infinity)
    .flatMap(([name, first = name]) => maker.row('indices past 16 bits', { [first]: 9, [name]: PAST_16_BITS }))
    .filter((row) => row.level === undefined);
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
    ...indexRows(spec, maker),
    ...maker.sizes
      .filter(([name]) => !axes.includes(name))
      .flatMap(([name, { min = 1, drawUpTo }]) =>
        [min, min + 1, drawUpTo].flatMap((size) => maker.row(`${name}=${size}`, { [name]: size })),
      ),
    ...Object.entries(spec.families).flatMap(([input, { about }]) => maker.row(about, { input })),
    ...settingRows(spec, maker),
  ];
}

/** A formula that loops over an axis is not taken past the count limits. */
export function isUnrolled(spec: Traced): boolean {
  const defaults = repairedCase(spec, {});
  const maker = defaults && new CaseMaker(spec, defaults);
  return maker?.sizes.some(([name]) => maker.limitOf(name) < Infinity) ?? false;
}
