import type { HeatMap } from '@opdiff/harness/report';
import { listSome } from '@opdiff/harness/words';
import { html, svg } from './dom.ts';

type HeatMapAxis = HeatMap['axes'][number];

/** Each level takes the ratios up to its limit. Failing levels are far darker (or lighter, in the dark), whatever their hue. */
const LEVELS = [
  { limit: 0, label: 'exact' },
  { limit: 1, label: 'within bound' },
  { limit: 1e2, label: '> 1×' },
  { limit: 1e5, label: '> 100×' },
  { limit: Infinity, label: '> 10⁵×, or NaN' },
];
const SCALAR: HeatMapAxis = { name: 'value', size: 1, bins: 1 };
const WIDTH = 440;
const LEFT = 92;
const MAX_HEIGHT = 168;
const LARGEST_CELL = 28;
const MIN_CELL_WITH_GAP = 6;
const AXIS_HEIGHT = 20;

function firstIndexOf({ size, bins }: HeatMapAxis, bin: number): number {
  return Math.ceil((bin * size) / bins);
}

/** The worst ratio at each bin of one axis, over all the others. */
function profile(ratios: readonly number[], axes: readonly HeatMapAxis[], axis: number): number[] {
  const stride = axes.slice(axis + 1).reduce((count, { bins }) => count * bins, 1);
  const worst = new Array<number>(axes[axis].bins).fill(0);
  for (const [index, ratio] of ratios.entries()) {
    const bin = Math.floor(index / stride) % worst.length;
    worst[bin] = Math.max(worst[bin], ratio);
  }
  return worst;
}

/** `heads 3`, `cols 48–63` or `all rows`. */
function wrongAlong(axis: HeatMapAxis, worst: readonly number[]): string {
  if (axis.size > 1 && worst.every((ratio) => ratio > 1)) return `all ${axis.name}`;
  const flags = worst.map((ratio) => (ratio > 1 ? 'x' : '.')).join('');
  const ranges = [...flags.matchAll(/x+/g)].map(({ index, 0: run }) => {
    const [first, last] = [firstIndexOf(axis, index), firstIndexOf(axis, index + run.length) - 1];
    return first === last ? `${first}` : `${first}–${last}`;
  });
  return `${axis.name} ${axis.bins < axis.size ? 'within ' : ''}${listSome(ranges, 4)}`;
}

function cellPaths(ratios: readonly number[], columns: number, width: number, height: number): SVGElement[] {
  const gap = (size: number): number => (size >= MIN_CELL_WITH_GAP ? 1 : 0);
  const [innerWidth, innerHeight] = [width - gap(width), height - gap(height)];
  const outlines = LEVELS.map(() => '');
  for (const [index, ratio] of ratios.entries()) {
    const corner = `${LEFT + (index % columns) * width} ${Math.floor(index / columns) * height}`;
    outlines[LEVELS.findIndex(({ limit }) => ratio <= limit)] +=
      `M${corner}h${innerWidth}v${innerHeight}h${-innerWidth}z`;
  }
  return outlines.map((d, level) => svg('path', { d, class: `heat-${level}`, 'shape-rendering': 'crispEdges' }));
}

function label(x: number, y: number, anchor: string, text: string): SVGElement {
  return svg('text', { x, y, 'text-anchor': anchor, 'dominant-baseline': 'middle' }, text);
}

/** The last axis runs across, and the others down. */
function grid(ratios: readonly number[], across: HeatMapAxis, down: readonly HeatMapAxis[]): SVGElement {
  const rows = Math.max(1, ratios.length / across.bins);
  const cellWidth = Math.min(LARGEST_CELL, (WIDTH - LEFT) / across.bins);
  const cellHeight = Math.min(down.length === 0 ? 18 : LARGEST_CELL, MAX_HEIGHT / rows);
  const [right, bottom] = [LEFT + cellWidth * across.bins, cellHeight * rows];
  const base = bottom + AXIS_HEIGHT / 2;
  const isTall = down.length > 0 && bottom >= 40 + 14 * down.length;
  const isWide = right - LEFT > 130;
  const sized = ({ name, size }: HeatMapAxis, hasEnds: boolean): string => (hasEnds ? name : `${name} (${size})`);
  return svg(
    'svg',
    { viewBox: `0 0 ${WIDTH} ${bottom + AXIS_HEIGHT}`, 'aria-hidden': 'true' },
    ...cellPaths(ratios, across.bins, cellWidth, cellHeight),
    ...down.map((axis, at) =>
      label(LEFT - 8, bottom / 2 + 14 * (at - (down.length - 1) / 2), 'end', sized(axis, isTall)),
    ),
    isTall && label(LEFT - 8, 7, 'end', down.map(() => 0).join(', ')),
    isTall && label(LEFT - 8, bottom - 7, 'end', down.map(({ size }) => size - 1).join(', ')),
    isWide ? label((LEFT + right) / 2, base, 'middle', across.name) : label(LEFT, base, 'start', sized(across, false)),
    isWide && label(LEFT, base, 'start', '0'),
    isWide && label(right, base, 'end', `${across.size - 1}`),
  );
}

function legend(): HTMLElement {
  const keys = LEVELS.map((level, index) => html('span', {}, html('i', { class: `heat-${index}` }), level.label));
  return html('div', { class: 'legend', 'aria-hidden': 'true' }, ...keys);
}

/** With three axes or more, rows mix axes, so each leading axis also gets a strip of its own. */
export function heatMapFigure({ operand, axes: given, ratios }: HeatMap, remark: string | undefined): HTMLElement {
  const axes = given.length === 0 ? [SCALAR] : given;
  const profiles = axes.map((_, axis) => profile(ratios, axes, axis));
  const down = axes.slice(0, -1);
  const where = ratios.some((ratio) => ratio > 1)
    ? `is wrong at ${axes.map((axis, at) => wrongAlong(axis, profiles[at])).join('; ')}`
    : 'is within its bound';
  return html(
    'figure',
    { class: 'heat-map' },
    html('figcaption', {}, html('code', {}, operand), ` ${where}`, remark && html('div', { class: 'remark' }, remark)),
    grid(ratios, axes[axes.length - 1], down),
    ...(down.length > 1 ? down.map((axis, at) => grid(profiles[at], axis, [])) : []),
    legend(),
  );
}
