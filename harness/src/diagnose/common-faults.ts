import { completeParams, defaultOf, operandsOf } from '../case.ts';
import { byteLength, elementCount, isQuant } from '../dtype.ts';
import { type Expected, exact } from '../expected.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { roundTo, ulp } from '../float.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { ResolvedOperand } from '../operand.ts';
import { differingParams } from '../plan/history.ts';
import { mapValues, type Tensor, valuesOf } from '../tensor.ts';
import type { PlacedOperand } from '../trial/memory.ts';
import type { DrawnContext, KnownFault } from './fault-context.ts';

const TILE = 64;
const SCALE_ERROR = 1 + 1 / 1024;

const isInput = ({ access }: ResolvedOperand): boolean => access === 'read';
const isFloat = ({ dtype }: ResolvedOperand): boolean => dtype !== 'i32';

/** Changes the outputs that the call writes afresh. The fault's own rounding goes into the radius. */
function changeWritten(
  context: DrawnContext,
  change: (value: number, index: number, name: string) => number,
): ExpectedOutputs {
  return mapRecord(context.reference(), (output, name): Expected => {
    const operand = context.drawn.operand(name);
    if (operand.access !== 'write' || !isFloat(operand)) return output;
    const value = output.value.map((element, index) => change(element, index, name));
    return { value, radius: value.map((element, index) => (output.radius?.[index] ?? 0) + 2 * ulp('f32', element)) };
  });
}

function changeInputs(
  context: DrawnContext,
  change: (operand: PlacedOperand) => Tensor | undefined,
): ExpectedOutputs | undefined {
  const changed = context.drawn.operands.filter(isInput).flatMap((operand) => {
    const tensor = isFloat(operand) && !isQuant(operand.dtype) ? change(operand) : undefined;
    return tensor === undefined ? [] : [[operand.name, tensor] as const];
  });
  return changed.length === 0 ? undefined : context.reference({ inputs: Object.fromEntries(changed) });
}

function misread(context: DrawnContext, { name, shape }: PlacedOperand, start: number): Tensor {
  return { dtype: 'f64', shape, data: context.memory(name, start, elementCount(shape)) };
}

const NOTHING_WRITTEN: KnownFault = {
  name: 'nothing-written',
  class: 'tails',
  looksLike: 'the output is never written',
  outputs: (context) => mapRecord(context.reference(), (_, name) => exact(valuesOf(context.before(name)))),
};

const ZEROS: KnownFault = {
  name: 'zeros',
  class: 'formula',
  looksLike: 'the output is all zeros',
  outputs: (context) =>
    mapRecord(context.reference(), ({ value }) => ({ value: value.fill(0), radius: new Float64Array(value.length) })),
};

const TAIL_UNWRITTEN: KnownFault = {
  name: 'tail-unwritten',
  class: 'tails',
  looksLike: `the tile count is rounded down: the last partial block of ${TILE} output elements is never written`,
  outputs: (context) =>
    mapRecord(context.reference(), (output, name) => {
      const start = output.value.length - (output.value.length % TILE);
      output.value.set(valuesOf(context.before(name)).subarray(start), start);
      output.radius?.fill(0, start);
      return output;
    }),
};

const ADDS_INTO_OUTPUT: KnownFault = {
  name: 'adds-into-output',
  class: 'state between calls',
  looksLike: 'the result is added to what the output held, as if it started at zero',
  outputs(context) {
    const before = Object.fromEntries(context.drawn.outputs.map(({ name }) => [name, valuesOf(context.before(name))]));
    const outputs = changeWritten(context, (value, index, name) => value + before[name][index]);
    // Summing into the output rounds at its size once for each term; the square root of the work bounds that well.
    const roundings = Math.sqrt(context.drawn.operands.reduce((most, { shape }) => Math.max(most, ...shape), 1));
    return mapRecord(outputs, ({ value, radius }) => ({
      value,
      radius: radius?.map((element, index) => element + roundings * ulp('f32', value[index])),
    }));
  },
};

const SCALE_OFF: KnownFault = {
  name: 'scale-off',
  class: 'formula',
  looksLike: 'the result is too large by one part in 1,024',
  outputs: (context) => changeWritten(context, (value) => value * SCALE_ERROR),
};

const STRIDE_IGNORED: KnownFault = {
  name: 'stride-ignored',
  class: 'strides',
  looksLike: "an input's width is taken for its row stride",
  outputs: (context) => changeInputs(context, (operand) => (operand.padded ? misread(context, operand, 0) : undefined)),
};

const OFFSET_IGNORED: KnownFault = {
  name: 'offset-ignored',
  class: 'strides',
  looksLike: 'inputs are read from the start of their buffers, without their offsets',
  outputs: (context) =>
    changeInputs(context, (operand) =>
      operand.offset > 0 ? misread(context, operand, -operand.offset / byteLength(operand.dtype, 1)) : undefined,
    ),
};

function inputCopied(input: string): KnownFault {
  return {
    name: 'input-copied',
    class: 'formula',
    looksLike: `the output is a copy of ${input}`,
    outputs(context) {
      const values = valuesOf(context.inputs[input]);
      return changeWritten(context, (_, index) => values[index % values.length]);
    },
  };
}

function inputsRounded(dtype: 'f16' | 'bf16'): KnownFault {
  return {
    name: `inputs-rounded-to-${dtype}`,
    class: 'precision',
    looksLike: `the inputs are rounded to ${dtype}`,
    outputs: (context) =>
      changeInputs(context, ({ name }) => mapValues(context.inputs[name], (value) => roundTo(dtype, value))),
  };
}

function paramFaults(spec: OpSpec): KnownFault[] {
  return Object.entries(spec.params).flatMap(([name, param]): KnownFault[] => {
    const isVarying = param.kind === 'size' && param.varying === true;
    if (param.kind !== 'real' && !isVarying) return [];
    const remembered: KnownFault = {
      name: `${name}-remembered`,
      class: isVarying ? 'replay' : 'state between calls',
      looksLike: `${name} is remembered from the call before, as when a cache key leaves it out`,
      outputs: ({ params, previous, reference }) =>
        previous !== undefined && differingParams(params, previous).join() === name
          ? reference({ params: { [name]: previous[name] } })
          : undefined,
    };
    const fixed: KnownFault = {
      name: `${name}-fixed`,
      class: 'param ignored',
      looksLike: `${name} is ignored, and its default is used`,
      outputs: ({ params, reference }) => reference({ params: { [name]: defaultOf(param, params) } }),
    };
    return isVarying ? [remembered] : [fixed, remembered];
  });
}

/** In a block, a mistake in writing one stage would feed the next. So it is made in the last, which feeds none. */
function inResult(spec: OpSpec, fault: KnownFault): KnownFault {
  const result = spec.finalOutput;
  if (result === undefined) return fault;
  const outputs = (context: DrawnContext): ExpectedOutputs | undefined => {
    const faulty = fault.outputs(context);
    return faulty && { ...context.reference(), [result]: faulty[result] };
  };
  return { ...fault, outputs };
}

/** The mistakes that need no knowledge of the op, as far as its operands and params allow them. */
export function commonFaults(spec: OpSpec): KnownFault[] {
  const operands = operandsOf(spec, completeParams(spec, {}));
  const floatInput = operands.find((operand) => isInput(operand) && isFloat(operand));
  const writesFloats = operands.some((operand) => operand.access === 'write' && isFloat(operand));
  const givesFloats = operands.some((operand) => !isInput(operand) && isFloat(operand));
  const inWriting = [
    TAIL_UNWRITTEN,
    ...(writesFloats ? [ADDS_INTO_OUTPUT, SCALE_OFF] : []),
    ...(writesFloats && floatInput ? [inputCopied(floatInput.name)] : []),
  ];
  return [
    NOTHING_WRITTEN,
    ZEROS,
    ...inWriting.map((fault) => inResult(spec, fault)),
    ...(floatInput ? [OFFSET_IGNORED] : []),
    ...('strided' in spec.params && operands.some((operand) => isInput(operand) && spec.operands[operand.name].padded)
      ? [STRIDE_IGNORED]
      : []),
    ...(givesFloats && floatInput ? [inputsRounded('f16'), inputsRounded('bf16')] : []),
    ...paramFaults(spec),
  ];
}
