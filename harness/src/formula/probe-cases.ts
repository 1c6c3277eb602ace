/** The sizes at which the probes run. */
import { completeParams, operandsOf, repairedCase, type SomeParams } from '../case.ts';
import type { Row } from '../case-maker.ts';
import type { Params } from '../params.ts';
import { CaseMaker, settingsOf, type Traced } from './cases.ts';
import { reductionsOf, sweepsOf } from './sweeps.ts';

/** Every place along a sum of these lengths decides an output. The longer ones are for narrow kernels. */
const SWEPT_LENGTHS = [261, 1031, 4133];
const MAX_ROWS_SWEPT = 1031;
const LONGEST_SUM = 65_571;
/** Enough for the rows' own roundings to average out. */
const SPREAD_ROWS = 259;

/** The rows of one sum's sweep. Where a case has too few rows for all places, narrow kernels get further turns of it. */
function sweepRows(spec: Traced, maker: CaseMaker, input: string): Row[] {
  const { cover, suits } = spec.families[input];
  const lengthAt = (params: Params): number => (suits?.(params) && cover?.(params).length) || 0;
  const turnsOf = (row: Row): number => cover?.(completeParams(spec, row)).turns ?? 1;
  const { terms, tables } = sweepsOf(spec.formulaAt(maker.defaults.params))[Number(input.split('_')[1] ?? 1) - 1];
  /** With more rows along each axis that helps, or else thin. */
  const covering = (why: string, sizes: SomeParams, length: number): Row[] => {
    const rows = Math.min(Math.ceil(length / terms), MAX_ROWS_SWEPT);
    const thin = maker.row(why, { ...sizes, input });
    const wide = maker.axes
      .filter((axis) => !(axis in sizes))
      .flatMap((axis) => maker.row(why, { [axis]: Math.min(rows, maker.limitOf(axis)), ...sizes, input }))
      .filter((row) => thin.some((each) => turnsOf(row) < turnsOf(each)));
    return wide.some((row) => maker.narrow(row).level === 'narrow') ? wide : [...wide, ...thin];
  };
  // A later sum may hide a term of random inputs in f32 too, as a softmax does that saturates. So does a maximum.
  const longestForAll = SWEPT_LENGTHS['sweep_2' in spec.families || terms === 1 ? 1 : 0];
  /** An entry of a table stands for a page of terms, and each needs a page of its own. */
  const sizesAt = (name: string, length: number): SomeParams => {
    const [pages] = spec.indexed?.find(([, ...axes]) => axes.at(-1) === name) ?? [];
    if (pages === undefined || tables.length === 0) return { [name]: length };
    const { params } = maker.defaults;
    const entries = Math.ceil((length * Number(params[name])) / lengthAt(params));
    return { [name]: entries, [pages]: entries };
  };
  const atLength = (name: string, length: number): Row[] => {
    const rows = covering(`every term along ${name} decides an output`, sizesAt(name, length), length);
    const isForAll = length <= longestForAll && rows.some((row) => !row.level && turnsOf(row) === 1);
    return isForAll || length === SWEPT_LENGTHS[0] ? rows : rows.map(maker.narrow);
  };
  const along = (name: string): Row[] => [
    ...SWEPT_LENGTHS.filter((length) => length <= maker.limitOf(name)).flatMap((length) => atLength(name, length)),
    ...maker.long(`the end of a long ${name} counts`, name, Number(sizesAt(name, LONGEST_SUM)[name]), input),
  ];
  const names = maker.axes.filter((name) => maker.follows(name, lengthAt));
  if (names.length > 0) return names.flatMap(along);
  return covering('every term of a fixed sum decides an output', {}, lengthAt(maker.defaults.params)).map(maker.narrow);
}

/** The probes of a scale, along an axis that is summed. */
function scaleRows(spec: Traced, maker: CaseMaker, name: string): Row[] {
  const { params } = maker.defaults;
  const shared = operandsOf(spec, params).filter(({ access, axes }) => access !== 'write' && axes.includes(name));
  const partners = maker.axes.filter((axis) => axis !== name && shared.some(({ axes }) => axes.includes(axis)));
  const lone = (length: number): Row[] =>
    (partners.length > 0 ? partners : [name]).flatMap((partner) =>
      maker.row(`every term along ${name} decides an output`, {
        [partner]: Math.min(length, maker.limitOf(partner)),
        [name]: length,
        input: 'lone',
      }),
    );
  // One of eight terms moves a logarithm by less than the rounding of a dead score that is taken off it.
  const hasLogarithm = reductionsOf(spec.formulaAt(params)).some(({ kind }) => kind === 'logsumexp');
  return [
    ...lone(67),
    ...(hasLogarithm && maker.limitOf(name) === Infinity ? lone(1031).map(maker.narrow) : []),
    ...maker.long('a long row pins the scale too', name, 4133, 'exact_scores'),
    ...maker.long('small weights add up', name, LONGEST_SUM, 'long_tail'),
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
  const rowAxes = axes.filter((name) => !maker.isReduced(name) && maker.limitOf(name) === Infinity);
  const widest = rowAxes.at(-1);
  const choices = [{}, ...settingsOf(spec).filter((setting) => typeof Object.values(setting).at(-1) !== 'number')];
  return [
    ...Object.keys(spec.families)
      .filter((input) => /^sweep(_\d+)?$/.test(input))
      .flatMap((input) => sweepRows(spec, maker, input)),
    ...axes.filter((name) => has('lone') && maker.isReduced(name)).flatMap((name) => scaleRows(spec, maker, name)),
    ...choices.flatMap((choice) =>
      maker.row('numbers that no format rounds', { ...choice, ...(widest && { [widest]: 2053 }), input: 'held' }),
    ),
    ...['many_rows', 'score_pair']
      .filter(has)
      .flatMap((input) => rowAxes.map((name) => ({ ...usualSizes, [name]: SPREAD_ROWS, input })))
      .concat(has('score_pair') ? [{ ...summedAt(64), input: 'score_pair' }] : [])
      .flatMap((given) => maker.row('a wrong scale shows over many rows', given))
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
