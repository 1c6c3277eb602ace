// `--kernel NAME`: which kernels and ops it leaves in a run.
import { unknownName } from '../suggest.ts';
import type { SuiteContext } from '../suite.ts';
import { TestedKernel } from '../trial/kernel.ts';
import type { OpSuiteOptions } from './options.ts';

type Selection = Pick<OpSuiteOptions, 'specs' | 'cases' | 'kernel'>;

/** A kernel without a name goes by its op's. */
function nameOf({ info, spec }: TestedKernel): string {
  return info.name ?? spec.name;
}

export function isPicked(kernel: TestedKernel, { kernel: name }: Pick<Selection, 'kernel'>): boolean {
  return name === undefined || nameOf(kernel) === name;
}

/** Leaves out the ops that have no kernel of that name. Throws a `UsageError` if that is all of them. */
export function narrowToKernel(selection: Selection, context: SuiteContext): Selection {
  const { specs, cases, kernel: name } = selection;
  if (name === undefined) return selection;
  const sessions = [...context.sessions, ...(context.checkedOnly ?? [])];
  const asked = specs.filter((spec) => cases?.some((testCase) => testCase.spec === spec) ?? true);
  const kernels = asked.flatMap((spec) => sessions.flatMap((session) => TestedKernel.allOf(session, spec)));
  const having = new Set(kernels.filter((kernel) => isPicked(kernel, selection)).map(({ spec }) => spec));
  if (having.size > 0)
    return { specs: [...having], cases: cases?.filter(({ spec }) => having.has(spec)), kernel: name };
  // A backend that did not start may have it. Its skips say why nothing ran.
  if (context.absent.length > 0) return selection;
  const where = asked.length === 1 ? `of ${asked[0].name}` : '';
  throw unknownName('kernel', name, [...new Set(kernels.map(nameOf))], where);
}
