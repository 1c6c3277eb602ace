/** Whether faults are caught, without a device or a diagnosis: for the cases that are too large for those. */
import type { Case } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { CasePlan } from '../plan/plan.ts';
import { FULL_PRECISION } from '../precision.ts';
import { Session } from '../session.ts';
import { drawCase } from '../trial/draw.ts';
import { judge } from '../trial/judge.ts';
import { TestedKernel } from '../trial/kernel.ts';
import { asStored, type Simulation, simulatedBackend } from './device.ts';
import type { Mutant } from './mutant.ts';

export async function plannedCases(spec: OpSpec, shell: Partial<Simulation>, seed: number): Promise<Case[]> {
  const session = await Session.open(simulatedBackend(spec, { ...shell, name: 'plan', compute: () => ({}) }));
  const plan = await CasePlan.of(TestedKernel.allOf(session, spec)[0], { seed, level: 'default' });
  await session.close();
  return plan.units.flat();
}

/** The mutants that pass all these cases. They share each reference, and nothing is diagnosed. */
export function survivors(mutants: readonly Mutant[], cases: readonly Case[], seed: number): Mutant[] {
  let left = [...mutants];
  let previous: Params | undefined;
  for (const testCase of cases) {
    if (left.length === 0) break;
    const drawn = drawCase(testCase, seed);
    left = left.filter((mutant) => {
      const got = asStored(drawn, mutant.compute(drawn, { previous, call: 0 }));
      const arithmetic = drawn.arithmetic({ ...FULL_PRECISION, ...mutant.precision }, false);
      return judge(got, drawn.expectedFor(got, arithmetic)).wrong === 0;
    });
    previous = testCase.params;
  }
  return left;
}
