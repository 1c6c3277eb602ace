import { roundTo, ulp } from '@opdiff/harness/float';
import { expect, test } from 'vitest';
import { caseOf, check, matvec } from './support.ts';

const SMALL = { maxWork: 2 ** 13, randomCases: 0 };
const f16 = (value) => roundTo('f16', value);
const cut = (value) => Math.trunc(value / ulp('f16', value)) * ulp('f16', value);

async function diagnosisOf(arithmetic, options: object = SMALL): Promise<string> {
  const { findings } = await check(() => ({ matvec: matvec(arithmetic) }), options);
  expect(findings).toHaveLength(1);
  return findings[0].diagnosis ?? '';
}

test.each([
  ["{ weights: 'f16' }", (w, x) => f16(w) * x],
  ["{ activations: 'bf16' }", (w, x) => w * roundTo('bf16', x)],
  ["{ rounding: 'any', weights: 'tf32', activations: 'tf32' }", (w, x) => cut(w) * cut(x)],
])('the narrowest roles are advised: %s', async (precision, term) => {
  expect(await diagnosisOf({ term })).toContain(`declare precision: ${precision}, with which the whole op passes`);
});

test('an accumulator that overflows is named, and not advised', async () => {
  const diagnosis = await diagnosisOf({ add: (a, b) => f16(a + b) });
  expect(diagnosis).toMatch(/^the running sum is kept in f16; no precision excuses the overflow in matvec:/);
});

test('a bug beside a rounding is not hidden by advice', async () => {
  const arithmetic = { term: (w, x) => f16(w) * x, columns: (cols) => (cols > 2000 ? cols - 1 : cols) };
  expect(await diagnosisOf(arithmetic)).toMatch(/even under precision: { weights: 'f16' }, matvec:\S+cols=2048/);
});

test.each([
  ['biased', (w, x) => (Number.isInteger(w * x) ? w * x : w * x * (1 - 2 ** -11))],
  ['far below any rounding', (w, x) => (Number.isInteger(w * x) ? w * x : w * x * (1 + 2 ** -17 * Math.sin(1e4 * w)))],
])('an error that is %s is not put down to rounding', async (_, term) => {
  expect(await diagnosisOf({ term })).not.toMatch(/precision|rounding|truncating/);
});

test('named cases get no advice, as the rest of the op has not run', async () => {
  const cases = [caseOf('matvec:rows=129,cols=32')];
  expect(await diagnosisOf({ term: (w, x) => f16(w) * x }, { cases })).toMatch(/to f16.*run the whole op/);
});

test('a kernel that rounds each step to its bf16 activations is told to declare bf16', async () => {
  const fromBits = (bits) => new Float32Array(Uint32Array.of(bits << 16).buffer)[0];
  const bitsOf = (value) => new Uint32Array(Float32Array.of(roundTo('bf16', value)).buffer)[0] >>> 16;
  const silu = (value) => roundTo('bf16', value / (1 + Math.exp(-value)));
  const silu_mul = ({ gate, up, y }) => y.set(gate.map((bits, i) => bitsOf(silu(fromBits(bits)) * fromBits(up[i]))));
  const { findings } = await check(() => ({ silu_mul }), SMALL, { accepts: { act_type: ['bf16'] } });
  expect(findings).toMatchObject([
    { diagnosis: expect.stringContaining("declare precision: { activations: 'bf16' }") },
  ]);
});

test('an angle that is stepped is called that, and one that is reduced by a short 2π is not', async () => {
  const diagnosisFor = async (angleOf: (position: number, frequency: number) => number) => {
    const rope = ({ x, positions, inv_freq, y }, { tokens, head_dim }) => {
      for (let at = 0; at < (tokens * head_dim) / 2; at++) {
        const [token, pair] = [Math.floor((2 * at) / head_dim), at % (head_dim / 2)];
        const angle = angleOf(positions[token], inv_freq[pair]);
        const [a, b] = [token * head_dim + pair, token * head_dim + pair + head_dim / 2];
        y[a] = x[a] * Math.cos(angle) - x[b] * Math.sin(angle);
        y[b] = x[a] * Math.sin(angle) + x[b] * Math.cos(angle);
      }
    };
    const params = {
      tokens: [5],
      heads: [1],
      head_dim: [16],
      rotary_dim: [16],
      pairing: ['half'],
      inverse: [false],
      gain: [1],
    };
    const supports = ({ input }) => !/million|long/.test(input) || 'too many steps';
    const { findings } = await check(() => ({ rope: { run: rope, params, supports } }), {
      maxWork: 2 ** 8,
      randomCases: 0,
    });
    expect(findings).toHaveLength(1);
    return findings[0].diagnosis ?? '';
  };
  const stepped = (position, frequency) => new Array(position).fill(frequency).reduce((a, b) => Math.fround(a + b), 0);
  expect(await diagnosisFor(stepped)).toMatch(/stepping the angle/);
  expect(await diagnosisFor((position, frequency) => (position * frequency) % 6.28318)).not.toMatch(
    /precision|stepping/,
  );
});
