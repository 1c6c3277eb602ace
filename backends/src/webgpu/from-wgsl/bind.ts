// What each variable of a shader holds in one call.
import { BLOCKS } from '@opdiff/harness/dtype';
import { isRecord } from '@opdiff/harness/file-text';
import { mapRecord } from '@opdiff/harness/helpers';
import { nearestName } from '@opdiff/harness/suggest';
import {
  type FieldPlace,
  type Fields,
  fields,
  listOf,
  mustBe,
  needed,
  type Rule,
  TEXT,
  wholeNumber,
} from '@opdiff/harness/validate';
import type { GpuOperand } from '../widener.ts';
import { type Arrangement, arrange, nameOf } from './arrange.ts';
import type { Binding, BoundOperand, ShaderOperands } from './options.ts';
import type { Variable } from './reflect.ts';
import { checkNames, placeOf, type ShaderCall, unmatched } from './shader-call.ts';

/** `uniforms` is packed from its fields. */
export type Content =
  | { readonly direct: GpuOperand }
  | { readonly staged: Arrangement }
  | { readonly data: ArrayBufferView }
  | { readonly uniforms: true };

const ZEROS: Content = { data: new Uint8Array() };

const AXIS = mustBe("an axis's name or number", (axis) => typeof axis === 'string' || Number.isInteger(axis));
const PERMUTED = fields({ operand: needed(TEXT), axes: needed(listOf(AXIS, 'a list of axes')) });
const NAME = mustBe("an operand's name, or { operand, axes }", (name) => typeof name === 'string');
const OPERAND: Rule = (bound, place) => (isRecord(bound) ? PERMUTED : NAME)(bound, place);
const OPERANDS = listOf(OPERAND, 'a list of operands');
const CONCAT = fields({ concat: needed(OPERANDS), axis: needed(wholeNumber(-8, 8)) });

/** Those of the op, whether or not this case has them. */
function operandNames({ table, operands, params }: ShaderCall): string[] {
  const optional = Object.keys(params).flatMap((name) => /^has_(.*)/.exec(name)?.[1] ?? []);
  return table ? Object.keys(table) : [...new Set([...Object.keys(operands), ...optional])];
}

function operandsIn(
  binding: Binding,
  place: FieldPlace,
): { readonly concat: readonly BoundOperand[]; readonly axis?: number } {
  const isList = Array.isArray(binding);
  const isConcat = isRecord(binding) && ('concat' in binding || ('axis' in binding && !('operand' in binding)));
  (isList ? OPERANDS : isConcat ? CONCAT : OPERAND)(binding, place);
  return isConcat ? (binding as { concat: readonly BoundOperand[] }) : { concat: [binding].flat() as BoundOperand[] };
}

function contentOf(variable: Variable, binding: Binding, call: ShaderCall): Content {
  if (binding === null) return ZEROS;
  if (ArrayBuffer.isView(binding)) return { data: binding };
  const place = placeOf(call, 'bind').at(variable.name);
  const { concat, axis } = operandsIn(binding, place);
  const names = operandNames(call);
  const stray = concat.map(nameOf).find((name) => !names.includes(name));
  if (stray !== undefined) throw place.unknown('operand', stray, names);
  const present = concat.filter((bound) => Object.hasOwn(call.operands, nameOf(bound)));
  if (present.length === 0) return ZEROS;
  // An operand's own buffer cannot be a uniform.
  if (typeof binding === 'string' && !variable.isUniform) return { direct: call.operands[binding] as GpuOperand };
  return { staged: arrange(present, axis, call, place) };
}

function defaultContent(variable: Variable, call: ShaderCall): Content | undefined {
  const { name, type, isUniform, isWritable, isFixedSize } = variable;
  const names = operandNames(call);
  const holdsFields = isFixedSize && !isWritable && (type.kind === 'struct' || isUniform);
  // A uniform struct that is named `p` or `u` is not meant for an operand that happens to have that name.
  if (names.includes(name) && !(isUniform && type.kind === 'struct')) return contentOf(variable, name, call);
  return holdsFields ? { uniforms: true } : undefined;
}

/** For a variable that the shader uses, and that has no content. */
export function unbound({ name }: Variable, call: ShaderCall): Error {
  const names = operandNames(call);
  const nearest = nearestName(name, names);
  const way = `Say what it holds: bind: { ${name}: '${nearest}' }, or null for zeros. Operands: ${names.join(', ')}.`;
  return unmatched(call, `the variable "${name}"`, 'operand', nearest, way);
}

export function bindVariables(
  variables: readonly Variable[],
  bind: Fields,
  call: ShaderCall,
): Map<Variable, Content | undefined> {
  checkNames(
    call,
    placeOf(call, 'bind'),
    'variable',
    bind,
    variables.map(({ name }) => name),
  );
  return new Map(
    variables.map((variable) => {
      const binding = Object.hasOwn(bind, variable.name) ? (bind[variable.name] as Binding) : undefined;
      return [variable, binding === undefined ? defaultContent(variable, call) : contentOf(variable, binding, call)];
    }),
  );
}

export function operandsAsBound(contents: Iterable<Content | undefined>, { context }: ShaderCall): ShaderOperands {
  const views = context.call.operands;
  const strides = { ...context.strides };
  const offsets: Record<string, number> = mapRecord(views, () => 0);
  for (const piece of [...contents].flatMap((content) =>
    content && 'staged' in content ? content.staged.pieces : [],
  )) {
    const { bytes, elements } = BLOCKS[piece.view.dtype];
    strides[piece.name] = piece.strides;
    offsets[piece.name] = (piece.start / bytes) * elements;
  }
  return { shapes: mapRecord(views, ({ shape }) => shape), strides, offsets };
}
