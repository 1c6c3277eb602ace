import type { Case } from '../case.ts';
import type { ParamValue } from '../params.ts';
import type { Plan } from './plan.ts';

const MOST_LISTED = 6;

function listed(values: readonly ParamValue[]): string {
  const more = values.length > MOST_LISTED ? ` and ${values.length - MOST_LISTED} more` : '';
  return values.slice(0, MOST_LISTED).join(', ') + more;
}

function valuesOfParam(cases: readonly Case[], name: string): ParamValue[] {
  const values = [...new Set(cases.map(({ params }) => params[name]))];
  return values.sort((a, b) => (typeof a === 'number' ? a - Number(b) : 0));
}

/** What the named cases would have tried, and no case inside the kernel's `supports` does. */
export function describeGaps(plan: Plan): string | undefined {
  const skipped = plan.unsupported.map(({ testCase }) => testCase);
  if (skipped.length === 0) return undefined;
  const run = plan.units.flat();
  if (run.length === 0) return 'no case was found that the kernel supports; name one with --case';
  const gaps = Object.keys(skipped[0].params).flatMap((name) => {
    const covered = valuesOfParam(run, name);
    const missed = valuesOfParam(skipped, name).filter((value) => !covered.includes(value));
    return missed.length === 0 ? [] : [`${name}=${listed(missed)}`];
  });
  const never = gaps.length === 0 ? '' : `; never run: ${gaps.join('; ')}`;
  return `${skipped.length} named cases lie outside what the kernel supports${never}`;
}
