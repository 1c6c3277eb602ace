// A kernel's plan depends on its precision, so one that is declared only to `judge` may call for further cases.
import { isDeepStrictEqual } from 'node:util';
import type { Case } from '@opdiff/harness/case';
import { CasePlan } from '@opdiff/harness/plan/plan';
import { type Precision, precisionFlag } from '@opdiff/harness/precision';
import { Session } from '@opdiff/harness/session';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
import { counted } from '@opdiff/harness/words';
import { declaredBackend, runsElsewhere } from './declared.ts';
import type { Manifest } from './manifest.ts';
import type { RestoredKernel } from './restore.ts';

async function planUnder(
  precision: Precision,
  { declared, spec }: RestoredKernel,
  manifest: Manifest,
): Promise<Case[]> {
  const { accepts, params } = declared;
  const module = { name: manifest.name, ops: { [spec.name]: { run: runsElsewhere, accepts, params, precision } } };
  const session = await Session.open(declaredBackend(module, [spec]));
  const [kernel] = TestedKernel.allOf(session, spec);
  const { units } = await CasePlan.of(kernel, { seed: manifest.seed, level: manifest.level, randomCases: 0 });
  await session.end();
  return units.flat();
}

/** Says which cases the kernel would have got only under this precision, if any. */
export async function describeUnexported(
  precision: Precision,
  kernel: RestoredKernel,
  manifest: Manifest,
): Promise<string | undefined> {
  const exported = kernel.cases.find(({ entry }) => !isDeepStrictEqual(entry.precision, precision))?.entry.precision;
  if (exported === undefined) return undefined;
  // Both plans are today's, so what a later release adds to every plan does not count.
  const before = [...(await planUnder(exported, kernel, manifest)), ...kernel.cases.map(({ testCase }) => testCase)];
  const known = new Set(before.map(({ id }) => id));
  const missing = (await planUnder(precision, kernel, manifest)).filter(({ id }) => !known.has(id));
  if (missing.length === 0) return undefined;
  const cases = `${counted(missing.length, 'case')} that the export lacks, such as ${missing[0].id}`;
  return `this precision calls for ${cases}. To check them, export again with --precision ${precisionFlag(precision)}`;
}
