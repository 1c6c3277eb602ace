import { type Child, html, svg } from './dom.ts';

const WIDTH = 560;
const HEIGHT = 230;
const LEFT = 52;
const RIGHT = WIDTH - 14;
const TOP = 12;
const BOTTOM = HEIGHT - 40;
/** Zero and infinity have no logarithm, so each gets a band at its end of the axis. */
const BAND = 22;
const MAX_TICKS = 6;
const SUPERSCRIPTS: Readonly<Record<string, string>> = Object.fromEntries(
  [...'-0123456789'].map((digit, index) => [digit, '⁻⁰¹²³⁴⁵⁶⁷⁸⁹'[index]]),
);

export interface Point {
  /** From 0 to 1 across the chart. */
  readonly across: number;
  readonly value: number;
  readonly fails: boolean;
}

export interface Tick {
  readonly across: number;
  readonly label: string;
}

export interface Chart {
  readonly caption: string;
  readonly points: readonly Point[];
  readonly ticks: readonly Tick[];
  readonly axisName: string;
  /** Draws a line at 1. */
  readonly bounded: boolean;
  readonly joined?: boolean;
  readonly flag?: Tick;
}

export interface Decades {
  /** From 0 to 1. */
  place(value: number): number;
  readonly ticks: readonly Tick[];
}

function powerText(power: number): string {
  if (power >= -2 && power <= 3) return (10 ** power).toFixed(Math.max(0, -power));
  return `10${[...String(power)].map((digit) => SUPERSCRIPTS[digit]).join('')}`;
}

/** A logarithmic axis over whole decades that takes in every positive, finite value. */
export function decadesOf(values: readonly number[]): Decades {
  const powers = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), powers[0] ?? 0));
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), low + 1));
  const step = Math.ceil((high - low) / MAX_TICKS);
  const marked = Array.from({ length: high - low + 1 }, (_, index) => low + index).filter(
    (power) => power % step === 0,
  );
  return {
    place: (value) => (Math.log10(value) - low) / (high - low),
    ticks: marked.map((power) => ({ across: (power - low) / (high - low), label: powerText(power) })),
  };
}

function xOf(across: number): number {
  return Math.round(LEFT + 10 + across * (RIGHT - LEFT - 20));
}

function yOf(up: number): number {
  return Math.round(BOTTOM - BAND - up * (BOTTOM - TOP - 2 * BAND));
}

function rule(y: number, text: string): Child[] {
  return [
    svg('line', { x1: LEFT, x2: RIGHT, y1: y, y2: y, class: 'rule' }),
    svg('text', { x: LEFT - 8, y, 'text-anchor': 'end', 'dominant-baseline': 'middle' }, text),
  ];
}

function boundLine(y: number): Child[] {
  return [
    svg('line', { x1: LEFT, x2: RIGHT, y1: y, y2: y, class: 'bound' }),
    svg('text', { x: RIGHT, y: y - 5, 'text-anchor': 'end', class: 'strong' }, 'bound'),
  ];
}

function flagLine({ across, label }: Tick): Child[] {
  const [x, isLeft] = [xOf(across), across < 0.5];
  return [
    svg('line', { x1: x, x2: x, y1: TOP, y2: BOTTOM, class: 'flag' }),
    svg(
      'text',
      { x: x + (isLeft ? 8 : -8), y: TOP + 15, 'text-anchor': isLeft ? 'start' : 'end', class: 'strong' },
      label,
    ),
  ];
}

/** Passes are dots and failures are crosses. Each kind is one path, with one mark for a pixel, however many points. */
export function chartFigure({ caption, points, ticks, axisName, bounded, joined, flag }: Chart): HTMLElement {
  const scale = decadesOf([...points.map(({ value }) => value), ...(bounded ? [0.1, 1] : [])]);
  const height = (value: number): number => (value === 0 ? BOTTOM : value === Infinity ? TOP : yOf(scale.place(value)));
  const positions = (chosen: readonly Point[]): string[] => [
    ...new Set(chosen.map(({ across, value }) => `${xOf(across)} ${height(value)}`)),
  ];
  const marks = (fails: boolean, shape: string): string =>
    positions(points.filter((point) => point.fails === fails))
      .map((position) => `M${position}${shape}`)
      .join('');
  const drawing = svg(
    'svg',
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img', 'aria-label': `${caption}. The table below has the figures.` },
    ...rule(TOP, '∞'),
    ...scale.ticks.flatMap(({ across, label }) => rule(yOf(across), label)),
    ...rule(BOTTOM, '0'),
    ...ticks.map(({ across, label }) =>
      svg('text', { x: xOf(across), y: BOTTOM + 18, 'text-anchor': 'middle' }, label),
    ),
    svg('text', { x: xOf(0.5), y: HEIGHT - 4, 'text-anchor': 'middle' }, axisName),
    joined && points.length > 0 && svg('path', { d: `M${positions(points).join('L')}`, class: 'trace' }),
    svg('path', { d: marks(false, 'h0'), class: 'dots' }),
    svg('path', { d: marks(true, 'm-3.5 -3.5l7 7m0 -7l-7 7'), class: 'crosses' }),
    ...(bounded ? boundLine(height(1)) : []),
    ...(flag ? flagLine(flag) : []),
  );
  const key = html(
    'span',
    { class: 'key' },
    html('b', { class: 'pass' }, '●'),
    ' pass  ',
    html('b', { class: 'fail' }, '✕'),
    ' fail',
  );
  return html('figure', { class: 'chart' }, html('figcaption', {}, caption, key), drawing);
}
