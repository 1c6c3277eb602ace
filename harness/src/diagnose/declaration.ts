import { FULL_PRECISION, type Precision } from '../precision.ts';
import { judge, provesNothing } from '../trial/judge.ts';
import type { Sample } from './match.ts';

/** Those that give up one thing come first: a later one is named only if none of them would pass. */
const DECLARATIONS: readonly (readonly Partial<Precision>[])[] = [
  [{ rounding: 'any' }],
  [
    { operands: 'f16' },
    { operands: 'tf32' },
    { operands: 'tf32', rounding: 'any' },
    { operands: 'bf16' },
    { operands: 'q8' },
    { accumulate: 'f16' },
  ],
  [
    { operands: 'f16', accumulate: 'f16' },
    { operands: 'f16', rounding: 'any' },
    { operands: 'bf16', rounding: 'any' },
    { operands: 'q8', accumulate: 'f16' },
    { accumulate: 'bf16' },
  ],
  [
    { operands: 'bf16', accumulate: 'bf16' },
    { operands: 'f16', accumulate: 'f16', rounding: 'any' },
  ],
];
/** f16 and tf32 have the same precision, so the list's order decides between ratios this close. */
const CLEARLY_TIGHTER = 1.25;

/** Between steps, a kernel on bf16 rounds to bf16. The output's own rounding can let f16 pass too, by luck. */
function tiersFor(samples: readonly Sample[]): typeof DECLARATIONS {
  if (samples.some(({ drawn }) => drawn.params.act_type !== 'bf16')) return DECLARATIONS;
  const [truncating, ...narrower] = DECLARATIONS;
  return [truncating, [{ operands: 'bf16' }], ...narrower];
}

/** The worst ratio under the declaration, unless a case still fails or none is evidence. */
function worstRatio(declaration: Partial<Precision>, samples: readonly Sample[]): number | undefined {
  let worst: number | undefined;
  for (const { drawn, outputs, arithmetic } of samples) {
    const judgement = judge(outputs, drawn.expectedFor(outputs, { ...arithmetic, ...declaration }));
    if (judgement.wrong > 0) return undefined;
    if (!provesNothing(drawn.spec, judgement)) worst = Math.max(worst ?? 0, judgement.ratio);
  }
  return worst;
}

/** The tightest `precision` under which all of these failures would pass, as it is written in a module. */
export function passingDeclaration(samples: readonly Sample[]): string | undefined {
  for (const tier of tiersFor(samples)) {
    let best: { declaration: Partial<Precision>; ratio: number } | undefined;
    for (const declaration of tier) {
      const ratio = worstRatio(declaration, samples);
      if (ratio !== undefined && (best === undefined || ratio > best.ratio * CLEARLY_TIGHTER))
        best = { declaration, ratio };
    }
    if (best === undefined) continue;
    const precision = { ...samples[0].arithmetic, ...best.declaration };
    const keys = (Object.keys(FULL_PRECISION) as (keyof Precision)[]).filter(
      (key) => precision[key] !== FULL_PRECISION[key],
    );
    return `precision: { ${keys.map((key) => `${key}: '${precision[key]}'`).join(', ')} }`;
  }
  return undefined;
}
