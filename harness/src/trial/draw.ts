import { type Case, operandsOf } from '../case.ts';
import { overwrittenBy } from '../conventions.ts';
import { elementCount } from '../dtype.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { cached } from '../helpers.ts';
import { judgedPart } from '../judged-part.ts';
import { hasOneAnswer, type OpSpec } from '../op-spec.ts';
import type { Params, Poison } from '../params.ts';
import { type Arithmetic, type Precision, precisionIn, usesF16 } from '../precision.ts';
import { withScaleSources, withScales } from '../quant/scale-operands.ts';
import { Stream } from '../random.ts';
import type { Source } from '../sources.ts';
import { writeValues, zeroTensor } from '../tensor.ts';
import { guardRanges, type PlacedOperand, pack, place, unpack } from './memory.ts';
import { dirt, fillGuard, poisonUnused } from './poison.ts';

/** A case with all of its bytes. Under `in_place`, an input and an output share one image. */
export class DrawnCase implements Case {
  readonly spec: OpSpec;
  readonly params: Params;
  readonly id: string;
  readonly operands: readonly PlacedOperand[];
  readonly inputs: Tensors;
  private readonly references = new Map<string, ExpectedOutputs>();
  /** Diagnosis asks about the same outputs once for each known fault. */
  private readonly answers = new WeakMap<Tensors, { arithmetic: Arithmetic; expected: ExpectedOutputs }>();

  constructor({ spec, params, id }: Case, operands: readonly PlacedOperand[]) {
    this.spec = spec;
    this.params = params;
    this.id = id;
    this.operands = operands;
    const inputs = operands.filter(({ access }) => access !== 'write');
    this.inputs = withScales(
      Object.fromEntries(inputs.map((operand) => [operand.name, unpack(operand, operand.image)])),
    );
  }

  get outputs(): PlacedOperand[] {
    return this.operands.filter(({ access }) => access !== 'read');
  }

  /** Then the reference need not wait for the kernel's outputs. */
  get hasOneAnswer(): boolean {
    return hasOneAnswer(this.spec, this.params);
  }

  operand(name: string): PlacedOperand {
    const operand = this.operands.find((candidate) => candidate.name === name);
    if (operand === undefined) throw new Error(`${this.id} has no operand ${name}`);
    return operand;
  }

  arithmetic(precision: Precision, gpu: boolean): Arithmetic {
    const { independent = false, spread = false } = this.spec.families[String(this.params.input)];
    const looseTrig = gpu && this.spec.usesTrig && !this.spec.lacksTrig?.(this.params);
    return { ...precisionIn(precision, this.params), looseTrig, looseF16: gpu, independent, spread, valuesOnly: false };
  }

  /** Computed once for all the backends that share the arithmetic. */
  expected(arithmetic: Arithmetic): ExpectedOutputs {
    // Without f16, a GPU and a host share their radii. Blocks, whose calls may differ, are told apart by `looseTrig`.
    const key = JSON.stringify({ ...arithmetic, looseF16: arithmetic.looseF16 && usesF16(arithmetic) });
    return cached(this.references, key, () =>
      judgedPart(this, this.spec.reference(this.inputs, this.params, arithmetic)),
    );
  }

  /** The right answer that is nearest to these outputs. */
  expectedFor(got: Tensors, arithmetic: Arithmetic): ExpectedOutputs {
    const known = this.answers.get(got);
    if (known?.arithmetic === arithmetic) return known.expected;
    const nearest = this.hasOneAnswer
      ? undefined
      : this.spec.nearestAnswer?.(got, this.inputs, this.params, arithmetic);
    const expected = nearest ? judgedPart(this, nearest) : this.expected(arithmetic);
    this.answers.set(got, { arithmetic, expected });
    return expected;
  }
}

function fillOperand(
  operand: PlacedOperand,
  content: Source | ArrayLike<number>,
  poison: Poison,
  stream: Stream,
): void {
  const { dtype, shape, image } = operand;
  const tensor = unpack(operand, image);
  // An i32 cannot hold the mark of an unused element.
  const target = dtype === 'i32' ? zeroTensor('f64', shape) : tensor;
  if (typeof content === 'function') content(target, stream);
  else writeValues(target, 0, content);
  if (typeof content !== 'function' || !content.usesAll) poisonUnused(target, dtype, poison, stream.fork('unused'));
  if (target !== tensor) writeValues(tensor, 0, target.data);
  pack(operand, tensor);
  const guardStream = stream.fork('guard');
  for (const { start, end } of guardRanges(operand))
    fillGuard(image.subarray(start, end), dtype, poison, guardStream, start);
}

/** The bytes depend on the case's id and the seed, and on nothing else. */
export function drawCase(testCase: Case, seed: number): DrawnCase {
  const { spec, params, id } = testCase;
  const stream = new Stream(`${seed}/${id}`);
  const poison = params.poison as Poison;
  const operands = operandsOf(spec, params);
  const contents = withScaleSources(spec.families[String(params.input)].draw(params, stream.fork('*')), operands);
  const placed: PlacedOperand[] = [];
  for (const operand of operands) {
    const alias = placed.find(({ name }) => name === overwrittenBy(spec, params, operand.name));
    if (alias) {
      placed.push({ ...alias, name: operand.name, access: operand.access });
      continue;
    }
    const content = operand.access === 'write' ? dirt(operand.dtype, poison) : contents[operand.name];
    const fits = typeof content === 'function' || content?.length === elementCount(operand.shape);
    if (!fits) throw new Error(`the input family of ${id} does not fill ${operand.name}`);
    const placedOperand = place(operand, placed.length, params);
    fillOperand(placedOperand, content, poison, stream.fork(operand.name));
    placed.push(placedOperand);
  }
  return new DrawnCase(testCase, placed);
}
