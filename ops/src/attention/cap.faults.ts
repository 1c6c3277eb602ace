import { EXP_OVERFLOW, tampered } from '@opdiff/harness/spec';
import { masked, scaledScores, scoresOf } from './attend.ts';
import { type Change, maskingLater, type RuleMistake, scoring } from './causal.faults.ts';
import { lengthOf } from './causal.ts';

export function withCap(change: (softcap: number, ...rest: Parameters<Change>) => ReturnType<Change>): Change {
  return (params, ...rest) => (params.has_softcap ? change(params.softcap, params, ...rest) : undefined);
}

export const CAP_MISTAKES: readonly RuleMistake[] = [
  {
    name: 'cap-ignored',
    class: 'param ignored',
    looksLike: 'the scores are not capped',
    change: withCap(() => ({ softcap: undefined })),
  },
  {
    name: 'cap-before-scale',
    class: 'formula',
    looksLike: 'q·k is capped first, and scaled afterwards',
    change: withCap((softcap, { scale }) => ({ softcap: softcap * scale })),
  },
  {
    name: 'cap-not-divided',
    class: 'formula',
    looksLike: 'a score s becomes softcap · tanh(s)',
    change: withCap((softcap, { scale }) => ({ scale: scale * softcap })),
  },
  {
    name: 'cap-not-multiplied',
    class: 'formula',
    looksLike: 'a score s becomes tanh(s / softcap)',
    change: withCap((softcap, { scale }) => ({ scale: scale / softcap, softcap: 1 })),
  },
  {
    name: 'cap-clamps',
    class: 'formula',
    looksLike: 'the scores are clamped to ±softcap',
    change: withCap((softcap) => scoring((tile) => masked(scaledScores(tile).clamp(-softcap, softcap), tile))),
  },
  {
    name: 'cap-overflows',
    class: 'exponential overflow',
    looksLike: "the cap's tanh is a quotient of exponentials, which overflow",
    change: withCap((softcap) => {
      const overflow = (scores: Float64Array, raw: Float64Array): unknown =>
        raw.some((score, key) => scores[key] > -Infinity && (2 * score) / softcap > EXP_OVERFLOW) &&
        scores.fill(Number.NaN);
      return scoring((tile) => tampered(scoresOf(tile), overflow, scaledScores(tile)));
    }),
  },
  {
    name: 'later-positions-capped',
    class: 'softmax',
    looksLike: 'later positions are hidden before the cap, which raises their −∞ to −softcap',
    change: withCap((softcap, params, rules) => maskingLater(params, rules, lengthOf(params), -softcap)),
  },
];
