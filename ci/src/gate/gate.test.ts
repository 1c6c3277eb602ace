import { type Result, summarize } from '@opdiff/harness/report';
import { ALL_OPS } from '@opdiff/ops/index';
import { Document } from '@opdiff/reports/document';
import type { GatedReport } from '@opdiff/reports/gated';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { sampleFinding, sampleReport, sampleResult } from '../../../test/support/reports.ts';
import type { Expectations, KnownFailure } from './expectations.ts';
import { formatExpectations } from './format.ts';
import { gate } from './gate.ts';
import { parseExpectations } from './parse.ts';
import { updated } from './update.ts';

type Bug = (rows: number, cols: number) => boolean;

const NONE: Expectations = { file: 'e.json', failures: [], coverage: [] };
const COLUMNS = [1, 31, 32, 63, 64, 65, 96, 128, 1000, 1024];
const TAIL: Bug = (_, cols) => cols % 64 !== 0;
const NO_BUG: Bug = () => false;

function cases(bug: Bug, failure: Partial<Result> = {}, columns = COLUMNS): Result[] {
  return [1, 5, 300].flatMap((rows) =>
    columns.map((cols) => {
      const verdict = bug(rows, cols)
        ? ({ status: 'fail', reason: 'wrong', ratio: 100, ...failure } as const)
        : { ratio: 0.1 };
      return sampleResult({ case: `matvec:rows=${rows},cols=${cols}`, ...verdict });
    }),
  );
}

function diagnosed(fault: string, results: Result[], changes: Partial<GatedReport> = {}): GatedReport {
  const failures = results.filter(({ status }) => status === 'fail');
  for (const failure of failures) failure.diagnosis = fault;
  return sampleReport(results, {
    findings: [sampleFinding({ fault, cases: failures.map((each) => each.case) })],
    ...changes,
  });
}

function shardOf(report: GatedReport, index: number): GatedReport {
  const results = report.results.filter((_, position) => position % 3 === index - 1);
  return { ...report, results, summary: summarize(results), shard: { index, count: 3 } };
}

const parse = (text: string) => parseExpectations(Document.parse('e.json', text), ALL_OPS);
/** Through the file's text, as between two runs. */
const record = (report: GatedReport, before = NONE) => parse(formatExpectations(updated(report, before, ALL_OPS)));
const verdict = (report: GatedReport, expectations: Expectations) => gate(report, expectations, ALL_OPS).gate;
const kinds = (report: GatedReport, expectations: Expectations) =>
  verdict(report, expectations).failures.map(({ kind }) => kind);
const written = (...entries: Partial<KnownFailure>[]): Expectations => ({
  ...NONE,
  failures: entries.map((entry) => ({ backend: 'mine', op: 'matvec', reason: 'ours', ...entry })),
});

describe('known failures', () => {
  const buggy = sampleReport(cases(TAIL));
  const known = record(buggy);

  test('are one entry with the pattern of the bug', () => {
    expect(kinds(buggy, NONE)).toEqual(['new failure']);
    expect(known.failures).toMatchObject([{ backend: 'mine', op: 'matvec', when: 'cols%64!=0', reason: 'wrong' }]);
    expect(verdict(buggy, known)).toMatchObject({ passed: true, warnings: [] });
  });

  test.each([
    ['a second bug in other cases', cases((rows, cols) => TAIL(rows, cols) || rows > 256), ['new failure']],
    ['a second bug that makes the same cases worse', cases(TAIL, { ratio: 1000 }), ['new failure']],
    ['a crash in the same cases', cases(TAIL, { status: 'error' }), ['new failure']],
    ['a mended bug', cases(NO_BUG), ['now passes']],
    ['a partly mended bug', cases((_, cols) => cols % 32 !== 0), ['now passes']],
  ])('do not hide %s', (_title, results, expected) => {
    expect(kinds(sampleReport(results), known)).toEqual(expected);
    expect(kinds(sampleReport(results), record(sampleReport(results), known))).toEqual([]);
  });

  test('do not hide another fault in the same cases, but take another name for the same outputs', () => {
    const expectations = record(diagnosed('tail', cases(TAIL)));
    expect(kinds(diagnosed('scale', cases(TAIL, { ratio: 50 })), expectations)).toEqual(['new failure']);
    expect(kinds(diagnosed('scale', cases(TAIL)), expectations)).toEqual([]);
  });

  test('are known under another seed by their pattern or their fault, and may pass there by luck', () => {
    const expectations = record(diagnosed('tail', cases(TAIL)));
    const other = () => cases((_, cols) => cols === 7 || cols === 192, {}, [7, 9, 192, 256]);
    expect(kinds(diagnosed('tail', other(), { seed: 1 }), expectations)).toEqual([]);
    expect(kinds(diagnosed('scale', other(), { seed: 1 }), expectations)).toEqual(['new failure']);
    expect(kinds(sampleReport(cases(NO_BUG), { seed: 1 }), expectations)).toEqual(['now passes']);
  });

  test('of the full level leave the default level alone, and survive its update', () => {
    const full = sampleReport(
      cases((rows, cols) => TAIL(rows, cols) || cols > 4000, {}, [...COLUMNS, 8192]),
      { level: 'full' },
    );
    const both = record(buggy, record(full, known));
    expect(both.failures.map(({ level }) => level)).toEqual([undefined, 'full']);
    expect([kinds(buggy, both), kinds(full, both)]).toEqual([[], []]);
  });

  test('may be for one adapter, or flaky, and an update keeps those', () => {
    const mended = sampleReport(cases(NO_BUG));
    const expectations = written({ adapter: 'nvidia' }, { when: 'rows>256', flaky: true });
    expect([kinds(mended, expectations), kinds(sampleReport(cases((rows) => rows > 256)), expectations)]).toEqual([
      [],
      [],
    ]);
    expect(kinds(buggy, expectations)).toEqual(['new failure']);
    expect(kinds(buggy, written({ adapter: 'swiftshader', when: 'cols % 64 != 0, w_type = f32|f16' }))).toEqual([]);
    expect(record(mended, expectations).failures).toHaveLength(2);
  });

  test.each([{ when: 'rows>9999' }, { op: 'rope' }, { backend: 'mien' }])(
    'are reported if %o matches nothing',
    (entry) => {
      const { warnings } = verdict(sampleReport(cases(NO_BUG)), written(entry));
      expect(warnings.map(({ kind }) => kind)).toContain('matches nothing');
    },
  );

  test('hold a model to its stages, and a contract to its count', () => {
    const stages = (bad: string) =>
      [0, 1, 2, 3].flatMap((layer) =>
        ['mixer', 'ffn'].map((stage) =>
          sampleResult({
            suite: 'model',
            case: 'tiny',
            name: `layers.${layer}.${stage}`,
            status: stage === bad ? 'fail' : 'pass',
          }),
        ),
      );
    const contract = (count: number) =>
      sampleResult({
        suite: 'contract',
        name: 'replay',
        case: 'tiny',
        status: 'fail',
        measures: [{ counter: 'submits', count, budget: 1 }],
      });
    const expectations = record(sampleReport([...stages('mixer'), contract(3)]));
    expect(expectations.failures).toMatchObject([
      { model: 'tiny', when: 'stage=mixer' },
      { contract: 'replay', counts: { submits: 3 } },
    ]);
    expect(kinds(sampleReport([...stages('mixer'), contract(2)]), expectations)).toEqual([]);
    expect(kinds(sampleReport([...stages('mixer'), contract(4)]), expectations)).toEqual(['new failure']);
    expect(kinds(sampleReport([...stages('ffn'), contract(3)]), expectations)).toEqual(['new failure', 'now passes']);
  });
});

describe('coverage', () => {
  const rope = sampleResult({ name: 'rope', case: 'rope:tokens=1', ratio: 0.02 });
  const half = sampleResult({ case: 'matvec:rows=1,cols=1,w_type=f16,act_type=f16', ratio: 0.5 });
  const other = sampleResult({ backend: 'other' });
  const matvec = cases(NO_BUG);
  const all = [...matvec, half, rope, other];
  const expectations = record(sampleReport(all));
  const skipped = (result: Result): Result => ({ ...result, status: 'skip', reason: 'unsupported' });
  const backends = [
    { name: 'mine', source: 'mine' },
    { name: 'unloaded', source: 'other', absent: 'no GPU' },
  ];
  const scope = { allBackends: true, wholeSuites: [] };

  test.each([
    [/rope on mine: .*now skipped: unsupported/, sampleReport([...matvec, half, skipped(rope), other])],
    [/rope on mine: .*now gone/, sampleReport([...matvec, half, other])],
    [/no longer runs with w_type=f16/, sampleReport([...matvec, sampleResult({ case: 'matvec:rows=2' }), rope, other])],
    [/1 skip, up from 0/, sampleReport([...all, skipped(sampleResult({ case: 'matvec:rows=9' }))])],
    [/30 ran, down from 31/, sampleReport(all.slice(1))],
    [/other ran before, and is now absent: no GPU/, sampleReport(all.slice(0, -1), { backends })],
    [/other ran before, and is no longer among/, sampleReport(all.slice(0, -1), { scope })],
  ])('is lost: %s', (text, report) => {
    expect(verdict(report, expectations).failures).toMatchObject([
      { kind: 'lost coverage', text: expect.stringMatching(text) },
    ]);
  });

  test.each([
    ['flags leave out', sampleReport([rope], { scope: { allBackends: false, wholeSuites: [] } })],
    ['other shards have', shardOf(sampleReport(all), 2)],
  ])('is not lost for what %s, and an update keeps it', (_title, report) => {
    expect(kinds(report, expectations)).toEqual([]);
    expect(record(report, expectations)).toEqual(expectations);
  });

  test('of contracts is not lost on fewer checkpoints, nor are their known failures, unless the config has fewer', () => {
    const replay = (model: string, status = 'pass') =>
      sampleResult({ suite: 'contract', name: 'replay', case: model, status, ratio: undefined });
    const known = record(sampleReport([replay('first'), replay('second', 'fail')]));
    const narrowed = sampleReport([replay('first')], { scope: { allBackends: false, wholeSuites: ['op'] } });
    expect(kinds(narrowed, known)).toEqual([]);
    expect(record(narrowed, known)).toEqual(known);
    expect(kinds(sampleReport([replay('first')]), known)).toContain('lost coverage');
  });

  test('of an absent backend survives an update', () => {
    const { coverage } = record(sampleReport(all.slice(0, -1), { backends }), expectations);
    expect(coverage[1]).toEqual(expectations.coverage[1]);
  });

  test('warns when a ratio has grown severalfold, and not before', () => {
    const grown = (ratio: number) => verdict(sampleReport([...matvec, half, { ...rope, ratio }, other]), expectations);
    expect(expectations.coverage[0].ops?.matvec.ratio).toBe(0.1);
    expect(grown(0.05).warnings).toEqual([]);
    expect(grown(0.2)).toMatchObject({ passed: true, warnings: [{ kind: 'ratio grew' }] });
  });

  test('an incomplete report never passes, nor one in which nothing ran', () => {
    expect(kinds(sampleReport(all, { complete: false }), expectations)).toEqual(['incomplete']);
    expect(kinds(sampleReport([skipped(rope)]), NONE)).toEqual(['nothing ran']);
  });
});

describe('after an update, whatever failed before and fails now', () => {
  const anyBug = fc
    .tuple(
      fc.constantFrom<Bug>(
        NO_BUG,
        TAIL,
        () => true,
        (rows) => rows > 1,
      ),
      fc.subarray([1, 32, 64, 160, 325, 5000, 19_200]),
    )
    .map(
      ([bug, odd]): Bug =>
        (rows, cols) =>
          bug(rows, cols) !== odd.includes(rows * cols),
    );
  const check = (update: (report: GatedReport, before: Expectations) => Expectations) =>
    fc.assert(
      fc.property(anyBug, anyBug, fc.nat(29), (earlier, bug, flipped) => {
        const report = sampleReport(cases(bug));
        const expectations = update(report, record(sampleReport(cases(earlier))));
        expect(kinds(report, expectations)).toEqual([]);
        const results = report.results.with(flipped, cases((rows, cols) => !bug(rows, cols))[flipped]);
        expect(kinds(sampleReport(results), expectations)).not.toEqual([]);
        expect(formatExpectations(update(report, expectations))).toBe(formatExpectations(expectations));
      }),
      { seed: 1, numRuns: process.env.OPDIFF_FULL === '1' ? 3000 : 25 },
    );

  test('the gate passes, sees any one case change, and has nothing more to update', () => check(record));

  test('so too if it was made shard by shard', () =>
    check((report, before) =>
      [1, 2, 3].reduce((expectations, index) => record(shardOf(report, index), expectations), before),
    ));
});

describe('the file', () => {
  const ENTRY = '"backend": "mine", "op": "matvec", "reason": "ticket 7"';
  const file = (entry: string) => `{\n"schema": 1,\n"failures": [\n{ ${entry} },\n]}`;

  test('keeps reasons and comments when its patterns change', () => {
    const before = parse(
      `// ours\n{ "schema": 1, "failures": [\n/* above */\n{ ${ENTRY}, "when": "cols<2000" }, // beside\n] }`,
    );
    expect(formatExpectations(record(sampleReport(cases(TAIL)), before))).toMatchInlineSnapshot(`
      "// ours
      {
        "schema": 1,
        "failures": [
          /* above */
          // beside
          {
            "backend": "mine",
            "op": "matvec",
            "when": "cols%64!=0",
            "ratio": 100,
            "reason": "ticket 7"
          }
        ],
        "coverage": [
          {
            "backend": "mine",
            "level": "default",
            "seed": 0,
            "opdiff": "1.0.0",
            "ops": {
              "matvec": { "ran": 30 }
            }
          }
        ]
      }
      "
    `);
  });

  test.each([
    [
      file(ENTRY.replace('reason', 'reson')),
      /^e.json:4:38: unknown key "reson" in failures\[0\]. Did you mean "reason"/,
    ],
    [file(`${ENTRY}, "flaky": "yes"`), /^e.json:4:60: failures\[0\].flaky must be true or false, not "yes"/],
    [file(ENTRY.replace('matvec', 'matvek')), /^e.json:4:22: unknown op "matvek". Did you mean "matvec"/],
    [file(`${ENTRY}, "when": "colls>3"`), /^e.json:4:60: unknown param "colls" of matvec. Did you mean "cols"/],
    [file(`${ENTRY}, "when": "w_type=q4k"`), /Did you mean "q4_k"/],
    [file(`${ENTRY}, "when": "cols is odd"`), /"cols is odd" is not a condition/],
    [file(`${ENTRY}, "model": "tiny"`), /exactly one of/],
    [file(`${ENTRY}, "op": "rope"`), /"op" appears twice/],
    [file(`\n<<<<<<< HEAD\n${ENTRY}\n=======\n>>>>>>> main\n`), /^e.json:5:1: .*merge-conflict marker/],
    ['{ "schema": 2, "novelty": true }', /Upgrade opdiff/],
    ['', /the file is empty/],
  ])('is refused with its place: %#', (text, message) => {
    expect(() => parse(text)).toThrow(message);
  });
});
