import { caseId, workOf } from '../case.ts';
import { operandsOfNode, paramsOfRun } from '../program/graph.ts';
import { asOperands } from '../program/interpret.ts';
import type { StageVerdict } from '../program/judge.ts';
import { arithmeticOf, type Setting } from '../program/setting.ts';
import type { Finding } from '../report.ts';
import { convertedTo } from '../tensor.ts';
import { DrawnCase } from '../trial/draw.ts';
import { judge } from '../trial/judge.ts';
import { pack, place } from '../trial/memory.ts';
import { describeFactor } from './factor.ts';
import { heatMapOf } from './heat-map.ts';
import { knownFaults } from './known-faults.ts';
import { matchFault } from './match.ts';
import { describePattern } from './pattern.ts';

/** Every known fault costs a run of the reference. */
const MAX_WORK = 2 ** 24;

export interface StageExplanation extends Pick<Finding, 'diagnosis' | 'fault' | 'heatMap'> {
  /** The op case of the same sizes. */
  readonly caseId: string;
}

/** For a stage that broke its op's bound: the known fault that gives the same output, or the pattern of the error. */
export function explainStage(
  { node, inputs, outputs: got }: StageVerdict,
  setting: Setting,
): StageExplanation | undefined {
  if (got === undefined) return undefined;
  const { spec } = node;
  const params = paramsOfRun(node, setting.variables);
  const testCase = { spec, params, id: caseId(spec, params) };
  if (workOf(testCase) > MAX_WORK) return { caseId: testCase.id };

  const operands = operandsOfNode(node).map((operand) => {
    const placed = place({ ...operand, padded: false }, 0, params);
    const given = inputs[operand.name]?.center;
    if (given) pack(placed, convertedTo(operand.dtype, given));
    return placed;
  });
  const drawn = new DrawnCase(testCase, operands);
  const outputs = asOperands(node, got);
  const sample = { drawn, outputs, arithmetic: arithmeticOf(node, setting) };
  const judgement = judge(outputs, drawn.expectedFor(outputs, sample.arithmetic));

  const fault = knownFaults(spec).find((known) => matchFault(known, sample) === 'reproduces');
  return {
    caseId: testCase.id,
    fault: fault?.name,
    diagnosis: fault?.looksLike ?? describeFactor([sample]) ?? describePattern(drawn, judgement),
    heatMap: heatMapOf(drawn, judgement),
  };
}
