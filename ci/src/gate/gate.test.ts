import { type Result, summarize } from '@opdiff/harness/report';
import { ALL_OPS } from '@opdiff/ops/index';
import { Document } from '@opdiff/reports/document';
import type { GatedReport } from '@opdiff/reports/gated';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { sampleFinding, sampleReport, sampleResult } from '../../../test/support/reports.ts';
import type { GateExpectations, KnownFailure } from './expectations.ts';
import { formatExpectations } from './format.ts';
import { gate } from './gate.ts';
import { parseExpectations } from './parse.ts';
import { updated } from './update.ts';

type Bug = (rows: number, cols: number) => boolean;

const NONE: GateExpectations = { file: 'e.json', failures: [], coverage: [] };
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
const verdict = (report: GatedReport, expectations: GateExpectations) => gate(report, expectations, ALL_OPS).gate;
const kinds = (report: GatedReport, expectations: GateExpectations) =>
  verdict(report, expectations).failures.map(({ kind }) => kind);
const written = (...entries: Partial<KnownFailure>[]): GateExpectations => ({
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
    ['a fixed bug', cases(NO_BUG), ['now passes']],
    ['a partly fixed bug', cases((_, cols) => cols % 32 !== 0), ['now passes']],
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

  test('do not spread to a named case that passed, under another version', () => {
    const named = (bug: Bug) =>
      cases(bug, {}, [32, 64, 128]).map((each) => ({ ...each, case: each.case.replace('rows=5,', 'rows=33,') }));
    const expectations = record(
      diagnosed(
        'tail',
        named((_, cols) => cols > 100),
      ),
    );
    const spread = (bug: Bug) => kinds(diagnosed('tail', named(bug), { versions: { opdiff: '2.0.0' } }), expectations);
    expect(spread((_, cols) => cols > 100)).toEqual([]);
    expect(spread((_, cols) => cols > 32)).toEqual(['new failure']);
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
    const fixed = sampleReport(cases(NO_BUG));
    const expectations = written({ adapter: 'nvidia' }, { when: 'rows>256', flaky: true });
    expect([kinds(fixed, expectations), kinds(sampleReport(cases((rows) => rows > 256)), expectations)]).toEqual([
      [],
      [],
    ]);
    expect(kinds(buggy, expectations)).toEqual(['new failure']);
    expect(kinds(buggy, written({ adapter: 'swiftshader', when: 'cols % 64 != 0, w_type = f32|f16' }))).toEqual([]);
    expect(record(fixed, expectations).failures).toHaveLength(2);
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

describe('in one known case', () => {
  const WRONG = { symptoms: ['wrong'], error: 0.01 };
  const THROWS = { status: 'error', symptoms: ['threw'], reason: 'no 65 columns (at k.js:3:1)', ratio: undefined };
  const ONE = 'matvec:rows=5,cols=65';
  const reportOf = (usual, one = {}, changes = {}) =>
    sampleReport(
      cases(TAIL, usual).map((result) => (result.case === ONE ? { ...result, ...one } : result)),
      changes,
    );
  const ELSEWHERE = [{}, { seed: 1 }, { versions: { opdiff: '2.0.0' } }];

  test.each([
    ['a stray write', WRONG, { symptoms: ['wrong', 'write-past-the-end'] }],
    ['a changed input', WRONG, { symptoms: ['wrong', 'input-changed'] }],
    ['a NaN', WRONG, { symptoms: ['wrong', 'nan'], ratio: undefined }],
    ['a far larger error', WRONG, { error: 0.9, ratio: 9000 }],
    ['a wrong value beside a stray write', { symptoms: ['input-changed'] }, { symptoms: ['wrong', 'input-changed'] }],
    ['a crash in place of a throw', THROWS, { symptoms: ['crashed'] }],
    ['another throw', THROWS, { reason: 'x is not defined' }],
  ])('%s is new, under any seed or version, and in a shard', (_title, usual, one) => {
    const expectations = record(reportOf(usual));
    for (const changes of [...ELSEWHERE, { shard: { index: 1, count: 2 } }]) {
      expect(kinds(reportOf(usual, {}, changes), expectations)).toEqual([]);
      const worse = reportOf(usual, one, changes);
      expect(verdict(worse, expectations).failures).toMatchObject([{ text: expect.stringContaining(ONE) }]);
      expect(kinds(worse, record(worse, expectations))).toEqual([]);
    }
  });

  test.each([
    ['a smaller error', WRONG, { error: 0.001, ratio: 10 }],
    ['a throw that has moved to another line', THROWS, { reason: 'no 65 columns (at k.js:9:1)' }],
  ])('%s is still known', (_title, usual, one) => {
    for (const changes of ELSEWHERE) expect(kinds(reportOf(usual, one, changes), record(reportOf(usual)))).toEqual([]);
  });

  test('a throw whose message holds an id is the same throw', () => {
    const withId = (id) => reportOf({ ...THROWS, reason: `job ${id} failed in buffer_${id.length}` });
    const ids = ['9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d', 'ffadbeef-cafe-4bad-adbd-e2e0d7b3dcb6', 'a7f3c2', '0x7ffe12'];
    for (const id of ids) expect(kinds(withId(id), record(withId(ids[0])))).toEqual([]);
  });

  test('a NaN is new though another case of the entry is known to give one', () => {
    const nan = { symptoms: ['wrong', 'nan'] };
    expect(kinds(reportOf({ ...WRONG, ...nan }), record(reportOf(WRONG, nan)))).toEqual(['new failure']);
  });

  test('a tighter bound in another version is no larger error', () => {
    const tighter = reportOf({ ...WRONG, ratio: 5000 }, {}, { versions: { opdiff: '2.0.0' } });
    expect(kinds(tighter, record(reportOf(WRONG)))).toEqual([]);
  });

  test('another fault is new under another seed too, unless it fitted as well before', () => {
    const now = diagnosed('scale', cases(TAIL, WRONG), { seed: 1 });
    const before = diagnosed('tail', cases(TAIL, WRONG));
    expect(kinds(now, record(before))).toEqual(['new failure']);
    before.findings[0].rivals = ['scale'];
    expect(kinds(now, record(before))).toEqual([]);
  });

  test('an entry without a record of its cases holds them to what it does say, and an update of its op adds one', () => {
    const old = {
      ...written({ when: 'cols%64!=0', fault: 'tail', ratio: 100 }),
      coverage: [{ backend: 'mine', level: 'default', seed: 0, opdiff: '0.1.0', ops: { matvec: {}, rope: {} } }],
    };
    const narrowed = { scope: { allBackends: false, wholeSuites: [] } };
    const report = (one = {}) => diagnosed('tail', reportOf(WRONG, one).results, narrowed);
    expect(verdict(report(), old)).toMatchObject({
      passed: true,
      warnings: [{ text: expect.stringContaining('--update') }, {}],
    });
    expect(kinds(report({ symptoms: ['wrong', 'input-changed'] }), old)).toEqual(['new failure']);
    expect(record(report(), old).failures[0].seen[ONE]).toEqual({
      as: 'wrong',
      error: 0.01,
      ratio: 100,
      fault: 'tail',
    });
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

  test('that two other levels record is lost once', () => {
    const both = record(sampleReport(all, { level: 'quick' }), expectations);
    expect(kinds(sampleReport([...matvec, half, other], { level: 'full' }), both)).toEqual(['lost coverage']);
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

  test('moves to another version by an update of all that is recorded, with whatever flags', () => {
    const later = { versions: { opdiff: '2.0.0' }, scope: { allBackends: false, wholeSuites: [] } };
    expect(record(sampleReport(all, later), expectations).coverage[0].opdiff).toBe('2.0.0');
    expect(record(sampleReport([rope], later), expectations).coverage[0].opdiff).toBe('1.0.0');
  });

  test('does not count cases that were given up, and the gate does not pass without them', () => {
    const givenUp = { ...skipped(sampleResult({ case: 'matvec:rows=9' })), reason: 'given up after 3 cases' };
    const report = sampleReport([sampleResult({ status: 'error', reason: 'hung' }), givenUp]);
    expect(record(report).coverage[0].ops.matvec).toEqual({ ran: 1, skipped: 1 });
    expect(kinds(report, record(report))).toEqual(['incomplete']);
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
  const check = (update: (report: GatedReport, before: GateExpectations) => GateExpectations) =>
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

  test('keeps reasons, and each comment where it was, when entries are sorted and their patterns change', () => {
    const before = parse(`// ours
      { "schema": 1, "failures": [
        { "backend": "other", "op": "rope", "reason": "later" }, // beside other
        /* above
           mine */
        { ${ENTRY},
          // above when
          "when": "cols<2000", // beside when
          "except": ["matvec:rows=9,cols=9"] // on a key that goes
        },
        // goes with its entry
        { ${ENTRY}, "when": "cols=1000" }
        // ends the list
      ],
      // above coverage
      "coverage": [{ "backend": "mine", "level": "default", "seed": 0, "ops": {
        "matvec": { "ran": 1 } // beside matvec
      } }] }
      // below all`);
    const report = sampleReport(cases((rows, cols) => rows === 1 && cols < 64));
    const text = formatExpectations(updated(report, before, ALL_OPS));
    expect(text).toBe(`// ours
{
  "schema": 1,
  "failures": [
    /* above
       mine */
    // on a key that goes
    {
      "backend": "mine",
      "op": "matvec",
      // above when
      "when": "rows=1, cols<64", // beside when
      "ratio": 100,
      "reason": "ticket 7",
      "seen": {
        "matvec:rows=1,cols=1": { "ratio": 100 },
        "matvec:rows=1,cols=31": { "ratio": 100 },
        "matvec:rows=1,cols=32": { "ratio": 100 },
        "matvec:rows=1,cols=63": { "ratio": 100 }
      }
    },
    {
      "backend": "other",
      "op": "rope",
      "reason": "later"
    } // beside other
    // ends the list
  ],
  // above coverage
  "coverage": [
    {
      "backend": "mine",
      "level": "default",
      "seed": 0,
      "opdiff": "1.0.0",
      "ops": {
        "matvec": { "ran": 30 } // beside matvec
      }
    }
  ]
}
// below all
`);
    expect(formatExpectations(updated(report, parse(text), ALL_OPS))).toBe(text);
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
