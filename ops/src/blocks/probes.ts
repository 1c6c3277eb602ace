/** Inputs and cases for blocks of 16 bits, where a long chain's radius hides a lost term or a wrong scale. */
import { mapRecord } from '@opdiff/harness/helpers';
import { SWEPT_WEIGHTS } from '@opdiff/harness/quant/probes';
import type { Family, Source, Stream } from '@opdiff/harness/spec';
import { elements, isQuant, isSwept } from '@opdiff/harness/spec';
import { ACTIVATIONS, MATRIX } from './parts.ts';

/** Each row has as few live elements as lets the rows cover every column. `lengthOf` gives a row's L2 norm. */
function sweptRows(lengthOf: (cols: number) => number): Source {
  return (target, stream) => {
    const cols = target.shape[target.shape.length - 1];
    const terms = Math.ceil(cols / (target.data.length / cols));
    const size = lengthOf(cols) / Math.sqrt(terms);
    const isLive = (index: number): boolean => isSwept(index % cols, cols, Math.floor(index / cols), terms);
    elements((index) => (isLive(index) ? stream.pick(index, [-size, size]) : 0))(target, stream);
  };
}

const SWEPT_MATRIX: Source = (target, stream) =>
  (isQuant(target.dtype) ? SWEPT_WEIGHTS : sweptRows(() => 1))(target, stream);

const CLEAR_OF_ZERO = elements(
  (index, stream) => stream.pick(2 * index, [-1, 1]) * stream.uniform(2 * index + 1, 1, 2),
);

export function withProbes<P, O>(
  families: Record<string, Family<P, O>>,
  forGain = families.uniform,
): Record<string, Family<P, O>> {
  const replacing = (about: string, matrix: Source, activations: Source): Family<P, O> => {
    const replaced = (each: unknown): unknown => (each === MATRIX ? matrix : each === ACTIVATIONS ? activations : each);
    const draw = (params: P, stream: Stream) =>
      mapRecord(families.uniform.draw(params, stream) as Record<string, unknown>, replaced);
    return { about, draw: draw as Family<P, O>['draw'] };
  };
  return {
    ...families,
    many_rows: { ...forGain, about: `${forGain.about}; the gain is judged too`, spread: true },
    sweep: replacing('the rows of each matrix share out its columns', SWEPT_MATRIX, CLEAR_OF_ZERO),
    sweep_tokens: replacing('the tokens share out the columns of x', MATRIX, sweptRows(Math.sqrt)),
  };
}

export const GAIN_CASE = {
  why: 'a wrong scale shows over many tokens',
  level: 'narrow',
  tokens: 259,
  input: 'many_rows',
} as const;

export const DECODE_GAIN_CASE = { ...GAIN_CASE, why: 'and over one wide token', tokens: 1, hidden: 1031 } as const;

export const SWEEP_CASE = {
  why: 'every column of every projection decides an output',
  level: 'narrow',
  tokens: 4,
  hidden: 2053,
  input: 'sweep',
} as const;

/** One weight of a query decides too little, so here a column decides a whole token. */
export const TOKEN_SWEEP_CASE = { ...SWEEP_CASE, tokens: 259, hidden: 1031, input: 'sweep_tokens' } as const;
