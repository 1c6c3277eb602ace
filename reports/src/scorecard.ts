import { FAULT_CLASSES } from '@opdiff/harness/fault';
import type { FaultScore, HonestScore } from '@opdiff/harness/simulate/score';
import type { Scorecard } from '@opdiff/harness/simulate/scorecard';
import { counted, formatCount } from '@opdiff/harness/words';
import { type Cell, Screen, type TerminalOptions } from './terminal/screen.ts';

const LABEL_COLUMN = 13;
const MAX_ALARMS_SHOWN = 3;

const isNamed = ({ fault, namedAs }: FaultScore): boolean => namedAs === fault;
const total = (scores: readonly HonestScore[], key: 'cases' | 'skips'): number =>
  scores.reduce((sum, score) => sum + score[key], 0);
const alarmCount = (scores: readonly HonestScore[]): number => scores.flatMap(({ falseAlarms }) => falseAlarms).length;

function plain(value: string | number): Cell {
  return { text: typeof value === 'number' ? formatCount(value) : value };
}

function faultCells(faults: readonly FaultScore[]): Cell[] {
  const caught = faults.filter((fault) => fault.caught).length;
  return [
    plain(faults.length),
    { ...plain(caught), tone: caught === faults.length ? 'pass' : 'fail' },
    plain(faults.filter(isNamed).length),
  ];
}

function opTable(screen: Screen, { faults, honest }: Scorecard): string {
  const rows = [...new Set(faults.map(({ op }) => op))].map((op): Cell[] => {
    const variants = honest.filter((score) => score.op === op);
    const alarms = alarmCount(variants);
    const worst = Math.max(0, ...variants.map(({ worstRatio }) => worstRatio));
    const faultsOfOp = faults.filter((fault) => fault.op === op);
    return [
      plain(op),
      ...faultCells(faultsOfOp),
      plain(variants.length),
      { ...plain(alarms), tone: alarms ? 'fail' : 'pass' },
      plain(worst.toFixed(2)),
    ];
  });
  return screen.table(['op', 'faults', 'caught', 'named', 'honest variants', 'false alarms', 'worst ratio'], rows);
}

function classTable(screen: Screen, { faults }: Scorecard): string {
  const classes = FAULT_CLASSES.filter((name) => faults.some((fault) => fault.class === name));
  const rows = classes.map((name) => [plain(name), ...faultCells(faults.filter((fault) => fault.class === name))]);
  return screen.table(['class', 'faults', 'caught', 'named'], rows);
}

/** A finding that names no fault describes it instead, which misleads nobody. */
const isMisnamed = (score: FaultScore): boolean => score.namedAs !== undefined && !isNamed(score);

function precisionTable(screen: Screen, { faults, narrow }: Scorecard): string {
  const names = [...new Set(narrow.map(({ precision }) => precision))];
  const groups = [
    ['f32', faults] as const,
    ...names.map((name) => [`${name}, tiled`, narrow.filter(({ precision }) => precision === name)] as const),
  ];
  const rows = groups.map(([name, scores]) => [
    plain(name),
    ...faultCells(scores),
    plain(scores.filter(isMisnamed).length),
  ]);
  return screen.table(['kernel', 'faults', 'caught', 'named', 'named wrongly'], rows);
}

function ruleTable(screen: Screen, { rules, faults, fullPrecisionVariants }: Scorecard): string {
  const head = [
    'rule',
    `caught, of ${faults.length}`,
    'on uniform alone',
    `falsely failed, of ${fullPrecisionVariants}`,
    'on uniform alone',
  ];
  const rows = rules.map((score) =>
    [score.rule, score.caught, score.caughtOnUniform, score.falseAlarms, score.falseAlarmsOnUniform].map(plain),
  );
  return screen.table(head, rows);
}

function problems(screen: Screen, { faults, narrow, honest }: Scorecard): string[] {
  const line = (label: string, tone: Cell['tone'], text: string): string =>
    screen.labelled({ text: label, tone }, LABEL_COLUMN, text);
  const ofFaults = [...faults, ...narrow].flatMap((score) => {
    const isNarrow = 'precision' in score;
    const name = `${score.op} ${score.fault}${isNarrow ? ` in ${score.precision}` : ''}`;
    if (score.error !== undefined) return [line('BROKEN', 'error', `${name}: ${score.error}`)];
    if (!score.caught) return [line('MISSED', 'fail', name)];
    if (isNarrow ? !isMisnamed(score) : isNamed(score)) return [];
    return [line('misnamed', 'skip', `${name}, as ${score.namedAs ?? 'no known fault'}`)];
  });
  const ofVariants = honest.flatMap(({ variant, falseAlarms }) =>
    falseAlarms
      .slice(0, MAX_ALARMS_SHOWN)
      .map((result) =>
        line('FALSE ALARM', 'fail', `${variant}: ${result.case} on seed ${result.seed}: ${result.reason}`),
      ),
  );
  return [...ofFaults, ...ofVariants];
}

function closingLines({ faults, honest, seed, seeds }: Scorecard): string[] {
  const tally = (scores: readonly FaultScore[]): string =>
    `${scores.filter(({ caught }) => caught).length} caught, ${scores.filter(isNamed).length} named correctly`;
  const specific = faults.filter((fault) => fault.specific);
  const alarms = counted(alarmCount(honest), 'false alarm');
  const seedRange = seeds === 1 ? `seed ${seed}` : `seeds ${seed} to ${seed + seeds - 1}`;
  const cases = `${counted(total(honest, 'cases'), 'case')} on ${seedRange}`;
  return [
    `${counted(faults.length, 'known fault')}: ${tally(faults)}. Of these, ${specific.length} are an op's own: ${tally(specific)}.`,
    `${counted(honest.length, 'honest variant')}: ${alarms} in ${cases}; ${formatCount(total(honest, 'skips'))} were skipped as inconclusive.`,
  ];
}

export function renderScorecard(scorecard: Scorecard, options: TerminalOptions): string {
  const screen = new Screen(options);
  const tables = [opTable, classTable, precisionTable, ruleTable].map((table) => table(screen, scorecard));
  const parts = [...tables, problems(screen, scorecard).join('\n'), closingLines(scorecard).join('\n')];
  return `${parts.filter(Boolean).join('\n\n')}\n`;
}
