// After the timed calls: does the kernel still compute, or does it replay an answer?

import { type Case, repairedCase } from '../case.ts';
import type { Precision } from '../precision.ts';
import { DrawnCase, drawCase } from '../trial/draw.ts';
import type { Execution } from '../trial/execute.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import type { PlacedOperand } from '../trial/memory.ts';
import { type TrialResult, verdictOn } from '../trial/trial.ts';
import type { BenchOutcome } from './record.ts';
import type { Rotation } from './rotation.ts';

const AFTERWARDS = 'it was right at first, but not after the timed calls, on changed inputs in the same buffers';
const ADVICE = 'A kernel must not replay an old answer, nor remember an operand: only pack may do that';

function verdict(kernel: TestedKernel, drawn: DrawnCase, run: Execution, precision: Precision): TrialResult {
  return verdictOn(kernel, drawn, [run], kernel.arithmetic(drawn, precision), {});
}

/** The same call on the op's default input family, since some families are alike under every seed. */
function withDefaultInput({ spec, params: { input, ...others } }: Case): Case[] {
  const usual = repairedCase(spec, others);
  if (usual === undefined || usual.params.input === input) return [];
  return Object.keys(others).every((name) => usual.params[name] === others[name]) ? [usual] : [];
}

/** The new inputs, beside the old case's own outputs. Those are not written again, so they hold the old answer. */
function keepingOutputs(changed: DrawnCase, old: DrawnCase): DrawnCase {
  const isInput = ({ image }: PlacedOperand): boolean =>
    changed.operands.some((operand) => operand.image === image && operand.access !== 'write');
  return new DrawnCase(
    changed,
    changed.operands.map((operand) => (isInput(operand) ? operand : old.operand(operand.name))),
  );
}

/** Inputs for which the old answer is wrong. Where there are none, dirty outputs still show a kernel that does nothing. */
function changedCase(drawn: DrawnCase, seed: number, isWrongFor: (changed: DrawnCase) => boolean): DrawnCase {
  for (const [turn, testCase] of [drawn, drawn, ...withDefaultInput(drawn)].entries()) {
    const changed = keepingOutputs(drawCase(testCase, seed + 1 + turn), drawn);
    if (isWrongFor(changed)) return changed;
  }
  return drawCase(drawn, seed + 1);
}

/** The operands that a program holds on to from when it was prepared. Any input of a block may be some call's `w`. */
function packedIn({ info, standIn, session }: TestedKernel, operands: readonly PlacedOperand[]): PlacedOperand[] {
  if (standIn !== undefined) return session.info.kernels.some(({ packs }) => packs) ? [...operands] : [];
  return operands.filter(({ name }) => info.packs && name === 'w');
}

/** Why the kernel's time does not count, or nothing. `rotation` has run `drawn`, on which the kernel was right. */
export async function objectionAfter(
  kernel: TestedKernel,
  rotation: Rotation,
  drawn: DrawnCase,
  seed: number,
): Promise<BenchOutcome | undefined> {
  const precision = kernel.knownPrecision(drawn) as Precision;
  const { outputs, damage } = await rotation.read(drawn);
  if (damage.length > 0) return { status: 'fail', reason: `while it was timed, it ${damage[0].reason}` };
  const changed = changedCase(
    drawn,
    seed,
    (each) => verdict(kernel, each, { outputs, damage }, precision).status === 'fail',
  );
  const fresh = changed.operands.filter((operand) => !drawn.operands.includes(operand));
  const packed = packedIn(kernel, fresh);
  if (packed.length > 0) {
    rotation.write(packed);
    await rotation.prepareAgain();
    // A run before the other inputs change, so that the new program too has an old answer to replay.
    if (kernel.standIn === undefined) await rotation.runOnce();
  }
  rotation.write(fresh.filter((operand) => !packed.includes(operand)));
  await rotation.runOnce();
  const { status, reason } = verdict(kernel, changed, await rotation.read(changed), precision);
  return status === 'fail' ? { status, reason: `${AFTERWARDS}: ${reason}. ${ADVICE}` } : undefined;
}
