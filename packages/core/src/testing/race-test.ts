import type { Case } from '@opdiff/harness/case';
import { NOT_SANITIZED } from '@opdiff/harness/checker';
import type { Finding } from '@opdiff/harness/report';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import type { Sanitizer } from '@opdiff/harness/run/sanitize/sanitizer';
import type { SuiteContext } from '@opdiff/harness/suite';
import type { TestedKernel } from '@opdiff/harness/trial/kernel';
import { describeNote } from '@opdiff/reports/words';
import { describeFailure, type Verdict } from './verdict.ts';

/** One kernel on the checking adapter. That runs once: for its own test, or before, to diagnose another's failure. */
export class RaceTest {
  /** The kernel's cases, whichever tests a filter leaves. */
  planned: Case[][] | undefined;
  private readonly sanitizer: Sanitizer;
  private readonly kernel: TestedKernel;
  private readonly options: OpSuiteOptions;
  private context: SuiteContext;
  private tellers: ReadonlyMap<Finding, string> = new Map();
  private checked: Promise<unknown[]> | undefined;
  private realFindings: readonly Finding[] = [];

  constructor(sanitizer: Sanitizer, kernel: TestedKernel, context: SuiteContext, options: OpSuiteOptions) {
    this.sanitizer = sanitizer;
    this.kernel = kernel;
    this.options = options;
    this.context = { ...context, shard: undefined, results: [], findings: [], notes: [] };
  }

  /** Works the check into the findings that the real adapter gave. `tellers` has the tests that go on to tell them. */
  async diagnose({ results, findings }: SuiteContext, tellers: ReadonlyMap<Finding, string>): Promise<void> {
    if (this.checked !== undefined) return;
    this.context = { ...this.context, results, findings };
    this.tellers = tellers;
    this.realFindings = [...findings];
    await this.check();
  }

  async verdict(): Promise<Verdict> {
    const judged = await this.check();
    const { findings, notes } = this.context;
    for (const note of notes) process.stderr.write(`NOTE ${describeNote(note)}\n`);
    const own = findings.filter((finding) => !this.realFindings.includes(finding));
    const untold = own.filter((finding) => !this.tellers.has(finding));
    if (untold.length > 0) {
      const [{ reason, repeat }] = untold;
      return {
        status: 'fail',
        reason,
        repeat,
        text: untold.map((each) => describeFailure(each.reason, each)).join('\n\n'),
      };
    }
    if (own.length > 0) {
      const text = `the same bug as in the test ${this.tellers.get(own[0])}`;
      return { status: 'fail', reason: own[0].reason, text, repeat: undefined };
    }
    const gap = notes.find(({ text }) => text.includes(NOT_SANITIZED))?.text;
    if (gap === undefined && judged.length > 0) return { status: 'pass' };
    return { status: 'skip', text: gap ?? `${NOT_SANITIZED}: no case ran` };
  }

  private check(): Promise<unknown[]> {
    this.checked ??= this.sanitizer.check(this.kernel, [], this.context, { ...this.options, planned: this.planned });
    return this.checked;
  }
}
