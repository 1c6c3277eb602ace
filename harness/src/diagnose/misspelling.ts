import { type Case, operandsOf, paramTable } from '../case.ts';
import { CONVENTIONS } from '../conventions.ts';
import type { UnknownReads } from '../device.ts';
import { nearestName } from '../suggest.ts';

const READS_UNDEFINED = /properties of undefined|undefined is not/;

/** In a module without types, a misspelt operand or param is simply `undefined`. `reason` is why the case failed. */
export function describeMisspelling(reads: UnknownReads, { spec, params }: Case, reason: string): string | undefined {
  const valid = { operand: Object.keys(spec.operands), param: Object.keys(paramTable(spec)) };
  const mistakes = (['operand', 'param'] as const).flatMap((kind) => {
    const other = kind === 'operand' ? 'param' : 'operand';
    // A helper that several ops share may well ask for a convention that this one lacks.
    const names = reads[kind].filter((name) => !valid[kind].includes(name) && !Object.hasOwn(CONVENTIONS, name));
    return names.map((name) => {
      const hint = valid[other].includes(name)
        ? `it is among the ${other}s`
        : `did you mean "${nearestName(name, valid[kind])}"?`;
      return `it reads the ${kind} "${name}", which ${spec.name} does not have (${hint})`;
    });
  });
  if (mistakes.length > 0) return mistakes.join('; ');
  const present = operandsOf(spec, params).map(({ name }) => name);
  const absent = reads.operand.filter((name) => valid.operand.includes(name) && !present.includes(name));
  if (absent.length === 0 || !READS_UNDEFINED.test(reason)) return undefined;
  return `this case leaves out the optional ${absent.join(' and ')}, so the kernel gets undefined`;
}
