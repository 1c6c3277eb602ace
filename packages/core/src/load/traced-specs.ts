/** The ops of an `exec:` client that has references of its own to trace. */
import { BlockingClient } from '@opdiff/backends/exec/blocking-client';
import { bytesIn } from '@opdiff/backends/exec/kernel';
import { completeParams, makeCase } from '@opdiff/harness/case';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import { type AskFormula, TracedSpec } from '@opdiff/harness/formula/traced-spec';
import { erased, type OpSpec } from '@opdiff/harness/op-spec';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { drawCase } from '@opdiff/harness/trial/draw';
import { builtFile } from '../built-files.ts';
import { markedIfBuiltIn } from './own-specs.ts';

/** A row that a drawn mask hides wholly is rarer than this. A root of drawn numbers is not. */
const MAX_SHARE_UNDEFINED = 1 / 4;

function askerOf(client: BlockingClient, op: string): AskFormula {
  return (sizes, inputs = []) => {
    const { header, payloads } = client.ask({ header: { type: 'formula', op, sizes }, payloads: inputs.map(bytesIn) });
    return { ...header, payloads: payloads.map(({ buffer }) => new Float64Array(buffer)) };
  };
}

function tryDefaultCase(spec: OpSpec): void {
  const drawn = drawCase(makeCase(spec, completeParams(spec, {})), 0);
  for (const [name, { value }] of Object.entries(drawn.expected(drawn.arithmetic(FULL_PRECISION, false)))) {
    if (value.filter(Number.isNaN).length <= MAX_SHARE_UNDEFINED * value.length) continue;
    throw new Error(
      `${name} holds NaN in ${drawn.id}. Confine what goes into a root or a logarithm: Input("rows", "cols", range=(0, math.inf))`,
    );
  }
}

export function tracedSpec(client: BlockingClient, source: string, op: string): OpSpec {
  try {
    const spec = erased(new TracedSpec(op, askerOf(client, op)));
    tryDefaultCase(spec);
    return markedIfBuiltIn(spec);
  } catch (error) {
    throw new UsageError(`${op} of ${source}: ${messageOf(error)}`, { cause: error });
  }
}

export function tracedSpecs(source: string): OpSpec[] {
  const client = new BlockingClient(source, builtFile('client-thread.js'), builtFile('../clients/python'));
  const { ops = {} } = client.ask({ header: { type: 'hello' } }).header;
  const traced = Object.entries(ops as object).filter(([, kernels]) => [kernels].flat().some((each) => each?.traced));
  return traced.map(([op]) => tracedSpec(client, source, op));
}
