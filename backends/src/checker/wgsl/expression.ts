/** Compiles expressions. Each step goes into a variable of its own, so all run in WGSL's order. */
import {
  type BinaryExpression,
  type ComponentMemberExpression,
  type ExpressionElem,
  evalConstExpr,
  type FnElem,
  type FunctionCallExpression,
  type RefIdentElem,
  refDecl,
  type ScalarKind,
  type Type,
  typeOfDecl,
  typeOfExpr,
  vecType,
} from 'wesl/core';
import type { Space } from '../run/site.ts';
import { isSubgroupFunction } from '../run/subgroups.ts';
import { NotCovered } from '../run/watch.ts';
import type { Body, Place, Value } from './body.ts';
import { callBuiltin, construct } from './builtins.ts';
import { atomic, barrier, subgroupCall } from './cooperation.ts';
import { binary, bitcast, COMPARISONS, kindOf, unary } from './operators.ts';
import { countOf, elementOf, lengthOf, load, memberOf, placeOf } from './places.ts';
import { commonKind, constantValue, scalarIn, settled } from './types.ts';

const CONSTRUCTOR = /^(bool|[iuf]32|f16|array|(vec[234]|mat[234]x[234])[fhiu]?)$/;
/** The memory that each orders. */
const BARRIERS: Readonly<Record<string, Space | undefined>> = {
  workgroupBarrier: 'workgroup',
  storageBarrier: 'storage',
  textureBarrier: undefined,
};

const typeOf = (body: Body, expression: ExpressionElem): Type => typeOfExpr(expression, body.unit.context);

/** `wanted` is what an abstract number becomes. */
export function valueFor(body: Body, expression: ExpressionElem, wanted?: ScalarKind): Value {
  const constant = evalConstExpr(expression, body.unit.context);
  if (constant !== null) {
    const type = typeOf(body, expression);
    return constantValue(constant, settled(type.kind === 'unknown' ? constant.type : type, wanted));
  }
  if (expression.kind === 'parenthesized-expression') return valueFor(body, expression.expression, wanted);
  if (expression.kind === 'binary-expression') return binaryValue(body, expression, wanted);
  if (expression.kind === 'call-expression') return callValue(body, expression, wanted);
  if (expression.kind === 'unary-expression' && !'&*'.includes(expression.operator.value))
    return unary(body, expression.operator.value, valueFor(body, expression.expression, wanted));
  if (expression.kind === 'literal' || expression.kind === 'type') throw new NotCovered('a literal out of range');
  return load(body, referenceOf(body, expression, wanted), expression);
}

/** A pointer is the place that it points to, so `&` and `*` compile to nothing. */
export function referenceOf(body: Body, expression: ExpressionElem, wanted?: ScalarKind): Place {
  if (expression.kind === 'ref') return namedPlace(body, expression, wanted);
  if (expression.kind === 'parenthesized-expression') return referenceOf(body, expression.expression, wanted);
  if (expression.kind === 'unary-expression' && '&*'.includes(expression.operator.value))
    return referenceOf(body, expression.expression);
  if (expression.kind === 'component-member-expression') return memberPlace(body, expression, wanted);
  if (expression.kind !== 'component-expression') return placeOf(valueFor(body, expression, wanted));
  const base = referenceOf(body, expression.base, wanted);
  return elementOf(body, base, valueFor(body, expression.access).parts[0]);
}

function namedPlace(body: Body, { ident }: RefIdentElem, wanted?: ScalarKind): Place {
  const { context } = body.unit;
  const declaration = refDecl(ident, context.bindings);
  if (declaration === undefined) throw new NotCovered(ident.originalName);
  const { declElem } = declaration;
  if (declElem?.kind !== 'const' || !declElem.init)
    return body.locals.get(declaration) ?? body.unit.global(declaration);
  const kind = commonKind([typeOfDecl(declaration, context)], wanted);
  return placeOf(valueFor(body, declElem.init, kind), ident.originalName);
}

export const componentOf = (letter: string): number => 'xyzwrgba'.indexOf(letter) % 4;

function memberPlace(body: Body, { base, access }: ComponentMemberExpression, wanted?: ScalarKind): Place {
  const place = referenceOf(body, base, wanted);
  const { type } = place;
  if (type.kind === 'struct') return memberOf(body, place, type, access.name);
  const components = [...access.name].map((letter) => elementOf(body, place, String(componentOf(letter))));
  if (components.length === 1 || type.kind !== 'vector') return components[0];
  const parts = components.flatMap((component) => load(body, component, base).parts);
  return placeOf({ type: vecType(parts.length as 2 | 3 | 4, type.elem), parts });
}

function binaryValue(body: Body, { operator, left, right }: BinaryExpression, wanted?: ScalarKind): Value {
  const { value: sign } = operator;
  if (sign === '&&' || sign === '||') {
    const { type, parts } = valueFor(body, left);
    const result = body.hold(parts[0]);
    body.emit(`if (${sign === '&&' ? '' : '!'}${result}) {`);
    body.emit(`${result} = ${valueFor(body, right).parts[0]}; }`);
    return { type, parts: [result] };
  }
  if (sign === '<<' || sign === '>>')
    return binary(body, sign, valueFor(body, left, wanted), valueFor(body, right, 'u32'));
  const kind = commonKind([typeOf(body, left), typeOf(body, right)], COMPARISONS.includes(sign) ? undefined : wanted);
  return binary(body, sign, valueFor(body, left, kind), valueFor(body, right, kind));
}

function callOwn(body: Body, fn: FnElem, call: FunctionCallExpression): Value {
  const pointers: Place[] = [];
  const args = call.arguments.flatMap((argument, index) => {
    const type = typeOfDecl(fn.params[index].name.decl.ident, body.unit.context);
    if (type.kind !== 'ptr') return valueFor(body, argument, scalarIn(type)).parts;
    const place = referenceOf(body, argument);
    if ('parts' in place) throw new NotCovered(`a pointer to ${place.name}`);
    pointers.push(place);
    return place.kind === 'array' ? [place.root, place.at] : [place.at];
  });
  const { name, waits, usesSubgroups } = body.unit.callee(fn, pointers);
  const path = usesSubgroups ? body.pathTo(body.site(call)) : 'path';
  body.waits ||= waits;
  const result = body.hold(`${waits ? 'yield* ' : ''}${name}(${['own', path, ...args]})`);
  const type = typeOf(body, call);
  const count = type.kind === 'void' ? 0 : countOf(type);
  return {
    type,
    parts: Array.from({ length: count }, (_, index) => (count === 1 ? result : body.hold(`results[${index}]`))),
  };
}

function callOnMemory(body: Body, name: string, call: FunctionCallExpression): Value {
  const [pointer, ...others] = call.arguments;
  const [place, type] = [referenceOf(body, pointer), typeOf(body, call)];
  if (name === 'arrayLength') return { type, parts: [body.hold(lengthOf(body, place))] };
  if (name.startsWith('atomic')) {
    const args = others.map((argument) => valueFor(body, argument, kindOf(place)));
    return { type, parts: atomic(body, name, place, args, call) };
  }
  barrier(body, 'workgroup', call);
  const value =
    place.type.kind === 'atomic'
      ? { type: place.type.elem, parts: atomic(body, 'atomicLoad', place, [], call) }
      : load(body, place, call);
  barrier(body, 'workgroup', call);
  return value;
}

/** What the abstract arguments of a constructor become. */
function partKindOf(type: Type, index: number): ScalarKind | undefined {
  if (type.kind === 'struct') return scalarIn(type.members[index].type);
  return type.kind === 'array' ? scalarIn(type) : undefined;
}

export function callValue(body: Body, call: FunctionCallExpression, wanted?: ScalarKind): Value {
  const ident = call.function.kind === 'type' ? call.function.name : call.function.ident;
  const declared = refDecl(ident, body.unit.context.bindings)?.declElem;
  if (declared?.kind === 'fn') return callOwn(body, declared, call);
  const name = ident.originalName;
  const type = settled(typeOf(body, call), wanted);
  if (type.kind === 'unknown' || /^texture(?!Barrier)/.test(name)) throw new NotCovered(`the function ${name}`);
  if (declared !== undefined || CONSTRUCTOR.test(name)) {
    const args = call.arguments.map((argument, index) => valueFor(body, argument, partKindOf(type, index)));
    return construct(body, type, args);
  }
  if (/^(atomic|arrayLength|workgroupUniformLoad)/.test(name)) return callOnMemory(body, name, call);
  if (Object.hasOwn(BARRIERS, name)) {
    barrier(body, BARRIERS[name], call);
    return { type, parts: [] };
  }
  const changesType = /^(bitcast|unpack|pack)/.test(name);
  const kind = changesType ? undefined : commonKind([type, ...call.arguments.map((each) => typeOf(body, each))]);
  const args = call.arguments.map((argument) => valueFor(body, argument, kind));
  if (name === 'bitcast') return bitcast(body, args[0], type);
  return isSubgroupFunction(name) ? subgroupCall(body, name, args, type, call) : callBuiltin(body, name, args, type);
}
