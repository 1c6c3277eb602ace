import { describe, expect, test } from 'vitest';
import { caseOf } from '../verdicts/support.ts';
import { fromByteZero, withHalves, withStrides, withWeights } from './adapters.ts';
import { argmax, attention, PLAIN, rope } from './kernels.ts';
import { checkSmall } from './support.ts';

const tokenMajor = attention((head, position, { kv_heads }) => position * kv_heads + head);
const likeRows = ({ rows, cols }) => ({ x: [rows, cols], y: [rows, cols] });
const likeHeads = ({ tokens, heads, head_dim }) => ({ x: [tokens, heads, head_dim], y: [tokens, heads, head_dim] });
const overX = (kernel) => (operands, params) => kernel({ ...operands, y: operands.x }, params);
const clearingY = (kernel) => (operands, params) => kernel({ ...operands, y: operands.y.fill(0) }, params);

function ropeFromTheta(operands, params) {
  const inv_freq = Array.from(operands.inv_freq, (_, pair) => params.theta ** ((-2 * pair) / params.rotary_dim));
  rope({ ...operands, inv_freq }, params);
}

function ropeFromFirstPosition(operands, params) {
  rope({ ...operands, positions: operands.positions.map((_, token) => operands.positions[0] + token) }, params);
}

async function passesAlone({ op, param, value, run }) {
  const { findings, withStatus, valuesOf } = await checkSmall(op, { accepts: { [param]: [value] }, run });
  expect(findings).toEqual([]);
  expect(withStatus('pass').length).toBeGreaterThan(8);
  expect(valuesOf(param)).toEqual([value]);
  return withStatus('pass').map((result) => caseOf(result.case));
}

test.each(Object.keys(PLAIN))('%s passes as its formula is written, and meets only defaults', async (op) => {
  const { findings, withStatus, valuesOf } = await checkSmall(op, { run: PLAIN[op] });
  expect(findings).toEqual([]);
  expect(withStatus('pass').length).toBeGreaterThan(8);
  const defaults = {
    w_type: 'f32',
    act_type: 'f32',
    cache_type: 'f32',
    cache_layout: 'head_major',
    in_place: false,
    strided: false,
    offsets: true,
    frequencies: 'table',
    position_order: 'any',
    ties: 'lowest',
  };
  for (const [param, value] of Object.entries(defaults)) expect([[value], [undefined]]).toContainEqual(valuesOf(param));
});

describe('a value that needs a kernel of its own', () => {
  const weights = (op, value) => ({ op, param: 'w_type', value, run: withWeights(PLAIN[op], value) });
  const halves = (op, param, value) => ({ op, param, value, run: withHalves(PLAIN[op], value) });

  test.each([
    ...['f16', 'bf16', 'q8_0', 'q4_0', 'q4_k'].map((value) => weights('matvec', value)),
    weights('matmul', 'q4_0'),
    halves('rms_norm', 'act_type', 'f16'),
    halves('silu_mul', 'act_type', 'bf16'),
    halves('attention', 'cache_type', 'f16'),
    halves('kv_cache_append_head_major', 'cache_type', 'bf16'),
    { op: 'attention', param: 'cache_layout', value: 'token_major', run: tokenMajor },
    { op: 'rope', param: 'in_place', value: true, run: overX(rope), usual: clearingY(rope) },
    { op: 'rope', param: 'strided', value: true, run: withStrides(rope, likeHeads) },
    { op: 'softmax', param: 'strided', value: true, run: withStrides(PLAIN.softmax, likeRows) },
    { op: 'argmax', param: 'ties', value: 'highest', run: argmax((tied) => tied.at(-1)) },
  ])('$op with $param $value: its kernel passes and the usual one does not', async (row) => {
    const { op, param, value, usual = PLAIN[op] } = row;
    const cases = await passesAlone(row);
    const { withStatus } = await checkSmall(op, { accepts: { [param]: [value] }, run: usual }, { cases });
    expect(withStatus('fail').length).toBeGreaterThan(0);
  });
});

// These values only narrow what a kernel meets or widen what it may answer, so the usual kernel is right for them too.
describe('a value that allows a shortcut', () => {
  test.each([
    { op: 'silu_mul', param: 'offsets', value: false, run: fromByteZero(PLAIN.silu_mul) },
    { op: 'rope', param: 'frequencies', value: 'theta', run: ropeFromTheta },
    { op: 'rope', param: 'position_order', value: 'consecutive', run: ropeFromFirstPosition },
    { op: 'argmax', param: 'ties', value: 'any', run: argmax((tied) => tied[tied.length >> 1]) },
  ])('$op with $param $value: the shortcut passes, and fails where it is not declared', async (row) => {
    await passesAlone(row);
    const { withStatus } = await checkSmall(row.op, { run: row.run });
    expect(withStatus('fail').length).toBeGreaterThan(0);
  });
});
