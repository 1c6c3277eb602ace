import { type Expected, type Fault, roundTo, sigmoid } from '@opdiff/harness/spec';

const SIGMOID_MISTAKES = [
  {
    name: 'sigmoid-as-ratio',
    class: 'exponential overflow',
    looksLike: 'the sigmoid or tanh is a ratio of exponentials, which gives ∞/∞',
    share: (x: number) => (Math.fround(Math.exp(x)) === Infinity ? Number.NaN : sigmoid(x)),
  },
  {
    name: 'exponential-in-f16',
    class: 'f16 overflow',
    looksLike: "the sigmoid's exponential is held in f16",
    share: (x: number) => 1 / (1 + roundTo('f16', Math.exp(-x))),
  },
] as const;

/** Wrong sigmoids, for an op whose output has σ as a factor. `argumentsOf` gives σ's argument for each element, if any. */
export function sigmoidFaults<P, I>(
  argumentsOf: (inputs: I, params: P) => Float64Array | undefined,
): Fault<P, I, { readonly y: Expected }>[] {
  return SIGMOID_MISTAKES.map(({ share, ...about }) => ({
    ...about,
    outputs: ({ inputs, params, reference }) => {
      // Far out σ is 0 even in f64, and the other factors cannot be had back from the output.
      const factors = argumentsOf(inputs, params)?.map((x) => (sigmoid(x) > 0 ? share(x) / sigmoid(x) : 1));
      if (factors === undefined) return undefined;
      const { value, radius } = reference().y;
      return { y: { value: value.map((right, i) => right * factors[i]), radius } };
    },
  }));
}
