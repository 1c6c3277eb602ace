/**
 * Runs a pointwise call inside the dispatch that makes its input, since a decode step is bound by its launches.
 * Both outputs are still stored, so every stage can be read and judged as if the two had run apart.
 */
import type { Call, View } from '@opdiff/harness/device';
import { elementCount } from '@opdiff/harness/dtype';
import type { Dispatch } from './builtin.ts';
import { stepOf } from './shader/assemble.ts';

/** A dispatch, with its call as its code sees it. */
export interface FusibleStep {
  readonly call: Call;
  readonly dispatch: Dispatch;
}

/** Keeps the second call's operands and uniforms apart from the first's. */
const PREFIX = 'then_';

const HAND_OVER = /* wgsl */ `
fn store_and_go_on(index: u32, value: f32) {
  store_y(index, value);
  ${PREFIX}run(index);
}`;

function prefixed<Value>(record: Readonly<Record<string, Value>> = {}): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [PREFIX + name, value]));
}

function isDense(view: View): boolean {
  return view.dtype === 'f32' && stepOf(view) === view.shape.at(-1);
}

function isSameData(a: View, b: View): boolean {
  const samePlace = a.buffer === b.buffer && a.offset === b.offset;
  return samePlace && isDense(a) && isDense(b) && elementCount(a.shape) === elementCount(b.shape);
}

/** Item i of the second may run as soon as the first has stored its element i, while other invocations still work. */
export function mayFuse(first: FusibleStep, second: FusibleStep): boolean {
  const { pointwise } = second.dispatch;
  if (!first.dispatch.storesOnce || pointwise === undefined || second.call.varying?.length) return false;
  const isWritten = (view: View): boolean =>
    first.call.writes.some((name) => first.call.operands[name].buffer === view.buffer);
  const handed = Object.entries(second.call.operands).filter(([, view]) => isWritten(view));
  const output = second.call.operands.y;
  return (
    handed.length > 0 &&
    handed.every(([name, view]) => pointwise.includes(name) && isSameData(view, first.call.operands.y)) &&
    Object.values(first.call.operands).every(({ buffer }) => buffer !== output.buffer)
  );
}

/** The same work as two consecutive dispatches, in one. */
export function fuse(first: FusibleStep, second: FusibleStep): FusibleStep {
  const follower = second.dispatch.code
    .replace(/\b(load_|store_|p\.)/g, `$1${PREFIX}`)
    .replace('fn run(', `fn ${PREFIX}run(`);
  return {
    call: {
      ...first.call,
      op: `${first.call.op} and ${second.call.op}`,
      operands: { ...first.call.operands, ...prefixed(second.call.operands) },
      writes: [...first.call.writes, `${PREFIX}y`],
    },
    dispatch: {
      ...first.dispatch,
      code: first.dispatch.code.replaceAll('store_y(', 'store_and_go_on(') + HAND_OVER + follower,
      sizes: { ...first.dispatch.sizes, ...prefixed(second.dispatch.sizes) },
      reals: { ...first.dispatch.reals, ...prefixed(second.dispatch.reals) },
      storesOnce: false,
    },
  };
}
