/** The known faults that follow from a formula: each is the formula with one step changed. */
import { choiceVariants, completeParams, repairedCase, sizeNames, workOf } from '../case.ts';
import { judgeValues } from '../compare.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { settingsOf } from '../formula/cases.ts';
import type { DerivedSpec } from '../formula/derive.ts';
import { FormulaText, markedParams } from '../formula/describe.ts';
import { rolesOf } from '../formula/roles.ts';
import { type Formula, lastOf, movesData, type Step } from '../formula/step.ts';
import { cached } from '../helpers.ts';
import { F32_ARITHMETIC, VALUES_ONLY } from '../precision.ts';
import { type DrawnCase, drawCase } from '../trial/draw.ts';
import { faultContextOf, type KnownFault } from './fault-context.ts';
import { changedOutputs, signaturesOf } from './formula-changes.ts';
import { mistakesIn, type StepMistake } from './step-mistakes.ts';

/** A longer formula, such as an unrolled loop, gets faults for its first steps only. */
const MAX_STEPS_FAULTED = 40;
const MAX_PROBE_SIZE = 65;

/** One mistake, in all the steps where it looks the same. */
interface Candidate {
  readonly mistake: StepMistake;
  readonly bySignature: Map<number, StepMistake>;
}

function candidatesOf(spec: DerivedSpec): Candidate[] {
  const candidates = new Map<string, Candidate>();
  for (const params of choiceVariants(spec).map((variant) => markedParams(spec, variant))) {
    const formula = spec.formulaAt(params);
    const [text, signatures] = [new FormulaText(formula, params), signaturesOf(formula)];
    const computing = [...rolesOf(formula)].filter(
      ([step]) => step.args.length > 0 && !movesData(step) && !step.isInteger,
    );
    for (const [step, role] of computing.slice(0, MAX_STEPS_FAULTED)) {
      for (const mistake of mistakesIn(step, text, role)) {
        const key = `${mistake.name} ${mistake.looksLike}`;
        const candidate = candidates.get(key) ?? {
          mistake: { ...mistake, looksLike: text.explained(mistake.looksLike) },
          bySignature: new Map(),
        };
        candidates.set(key, candidate);
        candidate.bySignature.set(signatures.get(step) as number, mistake);
      }
    }
  }
  return [...candidates.values()];
}

function faultOf(spec: DerivedSpec, { mistake, bySignature }: Candidate): KnownFault {
  const outputs: KnownFault['outputs'] = ({ inputs, params, arithmetic }) => {
    const call = spec.callOn(inputs, params);
    const signatures = signaturesOf(call.formula);
    return changedOutputs(call, arithmetic, (step, original) =>
      step.kind === 'view' ? undefined : bySignature.get(signatures.get(original) as number)?.instead(step)?.step,
    );
  };
  return { name: mistake.name, class: mistake.class, looksLike: mistake.looksLike, outputs };
}

/** Whether some case has a row that is long enough for the mistake, in one of its steps. */
function hasLongRow(formulas: readonly Formula[], { mistake, bySignature }: Candidate): boolean {
  const isLong = ([step, signature]: [Step, number]): boolean =>
    step.kind !== 'view' && bySignature.has(signature) && lastOf(step.args[0]) > (mistake.past ?? 0);
  return formulas.some((formula) => [...signaturesOf(formula)].some(isLong));
}

/** Small cases in each family, at the defaults and with each other value of one param; and the spec's own. */
function probesOf(spec: DerivedSpec): DrawnCase[] {
  const defaults = completeParams(spec, {});
  const sizes = Object.fromEntries(
    sizeNames(spec).map((name) => [name, Math.min(Number(defaults[name]), MAX_PROBE_SIZE)]),
  );
  const rows = [{}, ...settingsOf(spec)].flatMap((setting) =>
    Object.keys(spec.families).map((input) => ({ ...setting, input })),
  );
  const small = rows.flatMap((row) => repairedCase(spec, { ...sizes, ...row }) ?? repairedCase(spec, row) ?? []);
  const own = spec.cases.flatMap((row) => (row.derived || !row.input ? [] : (repairedCase(spec, row) ?? [])));
  return [...small, ...own.filter((testCase) => workOf(testCase) <= MAX_PROBE_SIZE ** 2)].map((testCase) =>
    drawCase(testCase, 0),
  );
}

/** Whether no probe shows a difference beyond the right result's radius. Without `other`, from the right result. */
type IsLike = (fault: KnownFault, other?: KnownFault) => boolean;

function likenessOn(probes: readonly DrawnCase[]): IsLike {
  const known = new Map<KnownFault, ExpectedOutputs[]>();
  return (fault, other) =>
    probes.every((drawn, probe) => {
      const outputsOf = (each: KnownFault): ExpectedOutputs => {
        const byProbe = cached(known, each, () => []);
        byProbe[probe] ??= each.outputs(faultContextOf(drawn, VALUES_ONLY, undefined)) ?? drawn.expected(VALUES_ONLY);
        return byProbe[probe];
      };
      const right = drawn.expected(drawn.arithmetic(F32_ARITHMETIC, false));
      const [own, theirs] = [outputsOf(fault), other ? outputsOf(other) : right];
      return drawn.outputs.every(
        ({ name, dtype }) =>
          judgeValues(dtype, own[name].value, { ...right[name], value: theirs[name].value }).wrong === 0,
      );
    });
}

/**
 * A changed step may make no difference, as when a shift that cancels is left out, or be a fault of `others` in other
 * words. Those are left out. Of two faults with one name, the second gets a number.
 */
export function formulaFaults(spec: DerivedSpec, others: readonly KnownFault[]): KnownFault[] {
  const isLike = likenessOn(probesOf(spec));
  const caseFormulas = spec.cases
    .flatMap((row) => (row.level ? [] : (repairedCase(spec, row) ?? [])))
    .map(({ params }) => spec.formulaAt(params));
  const faults: KnownFault[] = [];
  const counts = new Map<string, number>();
  for (const candidate of candidatesOf(spec)) {
    const fault = faultOf(spec, candidate);
    if (others.some(({ name }) => name === fault.name)) continue;
    const needsLongRow = candidate.mistake.past !== undefined;
    const isRedundant = needsLongRow
      ? !hasLongRow(caseFormulas, candidate)
      : isLike(fault) || (fault.class !== 'tails' && [...others, ...faults].some((other) => isLike(fault, other)));
    if (isRedundant) continue;
    const count = (counts.get(fault.name) ?? 0) + 1;
    counts.set(fault.name, count);
    faults.push(count === 1 ? fault : { ...fault, name: `${fault.name}-${count}` });
  }
  return faults;
}
