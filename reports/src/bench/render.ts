import type { BenchBackend, BenchReport, Measurement } from '@opdiff/harness/bench/record';
import { NOT_IMPLEMENTED } from '@opdiff/harness/device';
import { counted, formatCount, listSome } from '@opdiff/harness/words';
import { type Cell, Screen, type TerminalOptions } from '../terminal/screen.ts';
import { describeBackend, oneLine } from '../words.ts';
import { onOtherClocks } from './compare.ts';

const REASON_COLUMN = 9;
const MAX_OPS_LISTED = 6;

/** A column shows only if a result has something for it. */
type Columns = Readonly<Record<string, (result: Measurement) => string | undefined>>;

function figure(value: number | undefined, unit = ''): string | undefined {
  if (value === undefined) return undefined;
  return formatCount(value >= 1000 ? Math.round(value) : Number(value.toPrecision(3))) + unit;
}

function percent(share: number | undefined): string | undefined {
  if (share === undefined) return undefined;
  return `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

function duration(milliseconds: number | undefined): string | undefined {
  if (milliseconds === undefined) return undefined;
  if (milliseconds >= 1000) return figure(milliseconds / 1000, ' s');
  return milliseconds < 1 ? figure(1000 * milliseconds, ' µs') : figure(milliseconds, ' ms');
}

const COLUMNS: Columns = {
  median: ({ medianMs }) => duration(medianMs),
  spread: ({ spread, samples }) => (samples === 1 ? 'one run' : percent(spread)),
  'GB/s': ({ gbPerSecond }) => figure(gbPerSecond),
  'of copy': ({ copyShare }) => percent(copyShare),
  'GFLOP/s': ({ gflopPerSecond }) => figure(gflopPerSecond),
  'set MiB': ({ workingSetBytes }) => figure(workingSetBytes && workingSetBytes / 2 ** 20),
  'tokens/s': ({ tokensPerSecond }) => figure(tokensPerSecond),
  'calls/token': ({ callsPerToken }) => figure(callsPerToken),
  'dispatches/token': ({ dispatchesPerToken }) => figure(dispatchesPerToken),
  speedup: ({ speedup }) => speedup?.toFixed(2).concat('×'),
  clock: ({ timer, includesTransfer }) =>
    (timer && `${oneLine(timer)} (self-reported)`) ?? (includesTransfer ? 'wall, including transfer' : undefined),
};

function titleOf({ suite, name, case: id, kernel }: Measurement): string {
  const title = suite === 'op' ? id : `${name} ${id}`;
  return kernel === undefined ? title : `${title} (${kernel})`;
}

/** Case ids come last and unboxed, so that they stay whole and can be copied. */
function table(screen: Screen, results: readonly Measurement[]): string[] {
  if (results.length === 0) return [];
  const columns = Object.entries(COLUMNS)
    .map(([head, textOf]) => [head, ...results.map((result) => textOf(result) ?? '')])
    .filter(([, ...cells]) => cells.some(Boolean))
    .map((cells) => cells.map((cell) => cell.padStart(Math.max(...cells.map(({ length }) => length)))));
  const lines = ['case', ...results.map(titleOf)].map((title, row) =>
    [...columns.map((cells) => cells[row]), title].join('  '),
  );
  return lines.map((line, row) => screen.paint(row === 0 ? 'bold' : undefined, line));
}

function untimed(screen: Screen, results: readonly Measurement[]): string[] {
  const missing = [...new Set(results.filter(({ reason }) => reason === NOT_IMPLEMENTED).map(({ name }) => name))];
  const lines = results
    .filter(({ reason }) => reason !== NOT_IMPLEMENTED)
    .map((result) => {
      const label: Cell = { text: result.status, tone: result.status };
      return screen.labelled(label, REASON_COLUMN, `${titleOf(result)} gets no time\n${result.reason}`);
    });
  const text = `${NOT_IMPLEMENTED}: ${listSome(missing, MAX_OPS_LISTED)}`;
  return missing.length === 0
    ? lines
    : [...lines, screen.labelled({ text: 'skip', tone: 'skip' }, REASON_COLUMN, text)];
}

function heading(screen: Screen, backend: BenchBackend, results: readonly Measurement[]): string {
  const copy = figure(backend.copyGbPerSecond, ' GB/s');
  const byWall = results.some(
    ({ suite, clock, includesTransfer }) => suite === 'op' && clock === 'wall' && !includesTransfer,
  );
  const facts = [describeBackend(backend), copy && `copies at ${copy}`, byWall && 'wall clock'].filter(Boolean);
  return `${screen.paint('bold', backend.name)}  ${oneLine(facts.join(' · '))}`;
}

function backendSection(screen: Screen, backend: BenchBackend, report: BenchReport): string {
  const own = report.results.filter((result) => result.backend === backend.name);
  const timed = own.filter(({ status }) => status === 'pass');
  const tables = ['op', 'model'].flatMap((wanted) =>
    table(
      screen,
      timed.filter(({ suite }) => suite === wanted),
    ),
  );
  const rest = own.filter(({ status }) => status !== 'pass');
  return [heading(screen, backend, own), ...tables, ...untimed(screen, rest)].join('\n');
}

function comparisonNotes(report: BenchReport, earlier: BenchReport): string[] {
  if (report.results.every(({ status }) => status !== 'pass')) return [];
  const matched = report.results.filter(({ speedup }) => speedup !== undefined).length;
  const unlike = onOtherClocks(report, earlier).length;
  const clocks =
    unlike === 0 ? [] : [`No speedup for ${counted(unlike, 'case')} that the earlier file timed by another clock.`];
  if (matched + unlike === 0) return ['The earlier file has no time for any of these cases on these backends.'];
  if (matched === 0) return clocks;
  const moved = report.backends.flatMap(({ name, kind, adapter }) => {
    const then = earlier.backends.find((backend) => backend.name === name)?.adapter;
    const [was, is] = kind === 'host' ? [earlier.processor, report.processor] : [then, adapter];
    return then === undefined || was === is ? [] : [`In the earlier file, ${name} ran on other hardware: ${was}.`];
  });
  return [
    `speedup is the earlier median over this one, for ${counted(matched, 'case')}: above 1 is faster.`,
    ...clocks,
    ...moved,
  ];
}

export function renderBench(report: BenchReport, earlier: BenchReport | undefined, options: TerminalOptions): string {
  const screen = new Screen(options);
  const timed = report.results.filter(({ status }) => status === 'pass').length;
  const wrong = report.results.filter(({ status }) => status === 'fail' || status === 'error').length;
  const notes = [
    ...(earlier ? comparisonNotes(report, earlier) : []),
    ...(report.complete ? [] : ['Interrupted: these are the figures so far.']),
    `${counted(timed, 'case')} timed${wrong > 0 ? `, and ${wrong} failed: opdiff run says more about those` : ''}.`,
  ];
  const sections = report.backends.map((backend) => backendSection(screen, backend, report));
  return `${[...sections, notes.map((note) => oneLine(note)).join('\n')].join('\n\n')}\n`;
}
