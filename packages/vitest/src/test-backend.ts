import { existsSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { loudSkip } from '@opdiff/core/api/loud-skip';
import type { BackendSource, CaseOptions } from '@opdiff/core/api/options';
import { BackendAbsent } from '@opdiff/core/commands/front';
import {
  type AbsentBackend,
  backendTests,
  type PlannedBackend,
  shellCommand,
} from '@opdiff/core/testing/backend-tests';
import type { Verdict } from '@opdiff/core/testing/verdict';
import { afterAll, describe, expect, type TestContext, test } from 'vitest';

/** Cases share a device and follow each other for a reason. opdiff times each itself, and shrinking takes longer. */
const SUITE_OPTIONS = { concurrent: false, shuffle: false, timeout: 0 };

/** The case has no line of its own, and opdiff's stack would only hide the finding. */
function failure(text: string, cause?: Error): Error {
  const error = new Error(text, cause && { cause });
  error.name = 'KernelError';
  error.stack = `${error.name}: ${text}`;
  return error;
}

function literal(text: string): string {
  return text.replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
}

function vitestCommand({ task }: TestContext): string {
  // A named kernel's tests are under `op (name)`.
  const group = task.suite?.name.endsWith(')') ? `${literal(task.suite.name)}.*` : '';
  const pattern = `${group}${literal(task.name)}$`;
  return shellCommand(['vitest', 'run', relative('.', task.file.filepath), '-t', pattern]);
}

function settle(verdict: Verdict, context: TestContext, { inProcess, thrown }: PlannedBackend): void {
  if (verdict.status === 'skip') context.skip(verdict.text);
  if (verdict.status !== 'fail') return;
  if (verdict.repeat === undefined) throw failure(verdict.text);
  const repeat = inProcess ? vitestCommand(context) : verdict.repeat;
  throw failure(`${verdict.text}\n  repeat       ${repeat}`, thrown.get(verdict.reason));
}

function declareCases(backend: PlannedBackend): void {
  const total = backend.groups.flatMap(({ tests }) => tests).length;
  const skipped: string[] = [];
  for (const group of backend.groups) {
    describe(group.title, SUITE_OPTIONS, () => {
      for (const { title, run } of group.tests) {
        test(title, async (context) => {
          const verdict = await run();
          if (verdict.status === 'skip') skipped.push(verdict.text);
          settle(verdict, context, backend);
        });
      }
    });
  }
  afterAll(async () => {
    await backend.end();
    if (skipped.length === total) throw failure(`no case ran on ${backend.name}: ${[...new Set(skipped)].join('; ')}`);
  }, 0);
}

function declareAbsence({ name, absent, failure: why }: AbsentBackend): void {
  test('starts', (context) => {
    if (why !== undefined) throw new BackendAbsent(why);
    const reason = `${name} is absent: ${absent}`;
    context.skip(loudSkip(reason), reason);
  });
}

/** A relative path is looked for beside the test file, like an import, and then in the working folder. */
function located(source: BackendSource): BackendSource {
  const { testPath } = expect.getState();
  if (typeof source !== 'string' || !/^\.\.?\//.test(source) || testPath === undefined) return source;
  const beside = join(dirname(testPath), source);
  return existsSync(beside) ? relative('.', beside) : source;
}

/**
 * Declares a test for each op and case of a backend. Await it, at the top of a test file or in an async `describe`:
 * the backend starts first, to say what it supports.
 */
export async function testBackend(source: BackendSource, options: CaseOptions = {}): Promise<void> {
  const backend = await backendTests(located(source), options);
  describe(backend.name, SUITE_OPTIONS, () => ('absent' in backend ? declareAbsence(backend) : declareCases(backend)));
}
