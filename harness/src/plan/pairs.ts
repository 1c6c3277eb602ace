/** A kernel's conventions two at a time. Each case covers many pairs, so there are far fewer cases than combinations. */
import { type Case, paramTable, repairedCase, type SomeParams, sizesOn, workOf } from '../case.ts';
import type { Row } from '../case-maker.ts';
import type { ParamValue } from '../params.ts';
import type { TestedKernel } from '../trial/kernel.ts';

const MAX_WORK = 2 ** 17;
/** Rows are tried in turn for a pair, until it is plain that the two cannot go together. */
const MAX_ROWS_TRIED = 12;

interface Setting {
  readonly name: string;
  readonly value: ParamValue;
}

const keyOf = (a: Setting, b: Setting): string => [`${a.name}=${a.value}`, `${b.name}=${b.value}`].sort().join();

/** Each value but the usual one, of the kernel's conventions and of the op's choices, such as `has_sinks`. */
function furtherSettings(kernel: TestedKernel): Setting[] {
  return Object.entries(paramTable(kernel.spec)).flatMap(([name, param]) => {
    if (!('values' in param) || name === 'input' || name === 'poison' || !kernel.meets(name)) return [];
    return (kernel.conventions[name] ?? param.values).slice(1).map((value) => ({ name, value }));
  });
}

class PairCover {
  private readonly kernel: TestedKernel;
  private readonly settings: readonly Setting[];
  private readonly open = new Map<string, readonly [Setting, Setting]>();
  private turn: number;

  constructor(kernel: TestedKernel, firstTurn: number) {
    this.kernel = kernel;
    this.turn = firstTurn;
    this.settings = furtherSettings(kernel);
    for (const a of this.settings.filter(({ name }) => name in kernel.conventions)) {
      for (const b of this.settings) if (a.name !== b.name) this.open.set(keyOf(a, b), [a, b]);
    }
  }

  casesFrom(rows: readonly Row[]): Case[] {
    const cases: Case[] = [];
    // A map's iterator passes over the pairs that earlier cases have closed.
    for (const pair of this.open.values()) {
      const row = this.rowFor(pair, rows);
      if (row === undefined) continue;
      const testCase = this.caseOf(this.filled(row)) as Case;
      const has = this.settingsOf(testCase.params);
      for (const a of has) for (const b of has) this.open.delete(keyOf(a, b));
      cases.push(testCase);
    }
    return cases;
  }

  private settingsOf(params: SomeParams): Setting[] {
    return this.settings.filter(({ name, value }) => params[name] === value);
  }

  /** Nothing if the kernel cannot have the row's settings together, or the op's repair undoes one. */
  private caseOf(row: SomeParams): Case | undefined {
    const testCase = this.kernel.caseOf(row);
    return this.settingsOf(row).every(({ name, value }) => testCase?.params[name] === value) ? testCase : undefined;
  }

  /** A row that was made for one of the two comes first: its inputs make that setting matter. */
  private rowFor(pair: readonly Setting[], rows: readonly Row[]): SomeParams | undefined {
    const open = rows.filter((row) => pair.every(({ name, value }) => (row[name] ?? value) === value));
    const isMadeFor = (row: Row): boolean => pair.some(({ name }) => name in row);
    const wanted = Object.fromEntries(pair.map(({ name, value }) => [name, value]));
    for (const list of [open.filter(isMadeFor), open.filter((row) => !isMadeFor(row))]) {
      for (let tries = Math.min(list.length, MAX_ROWS_TRIED); tries > 0; tries--) {
        const row = { ...list[this.turn++ % list.length], ...wanted };
        if (this.caseOf(row) !== undefined) return row;
      }
    }
    return undefined;
  }

  /** The row, with the value of each other param that closes the most pairs. */
  private filled(start: SomeParams): SomeParams {
    let row = start;
    for (const name of new Set(this.settings.map((setting) => setting.name))) {
      if (name in row) continue;
      const has = this.settingsOf(row);
      const gainOf = (setting: Setting): number => has.filter((other) => this.open.has(keyOf(setting, other))).length;
      const best = this.settings
        .filter((setting) => setting.name === name && gainOf(setting) > 0)
        .sort((a, b) => gainOf(b) - gainOf(a))
        .find(({ value }) => this.caseOf({ ...row, [name]: value }) !== undefined);
      if (best !== undefined) row = { ...row, [name]: best.value };
    }
    return row;
  }
}

/** An axis of one element hides a wrong step along it. */
function isTelling({ spec, params }: Case): boolean {
  return workOf({ spec, params }) <= MAX_WORK && sizesOn(spec, params).every(([name]) => params[name] !== 1);
}

/** Cases in which each further value of a convention meets each of every other, `rounds` times and on other rows. */
export function pairCases(kernel: TestedKernel, rounds: number): Case[] {
  const { spec } = kernel;
  const usable = spec.cases.filter((row) => row.level === undefined && kernel.takesConventions(row));
  const telling = usable.filter((row) => [repairedCase(spec, row) ?? []].flat().some(isTelling));
  const rows = [...telling, { why: 'the defaults' } as Row];
  const firstTurns = Array.from({ length: rounds }, (_, round) => Math.floor((round * rows.length) / rounds));
  return firstTurns.flatMap((turn) => new PairCover(kernel, turn).casesFrom(rows));
}
