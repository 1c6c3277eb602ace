// Packs uniforms by the names of their fields.
import { isRecord } from '@opdiff/harness/file-text';
import { numberToF16 } from '@opdiff/harness/half';
import { nearestName } from '@opdiff/harness/suggest';
import { type FieldPlace, type Fields, mustBe, OBJECT, type Rule, shown, wholeNumber } from '@opdiff/harness/validate';
import { type StructType, type Type, typeToString } from 'wesl/core';
import { elementsOf, type Layout } from '../../checker/wgsl/layout.ts';
import type { Reflection, Variable } from './reflect.ts';
import { checkNames, paramOr, placeOf, type ShaderCall, unmatched } from './shader-call.ts';

/** Fields that need no value: `_`-something, `pad`, `pad0`, `padding`, `unused`, `reserved`. */
const PADDING = /^(_|(pad(ding)?|unused|reserved)_?\d*$)/i;
const REAL = mustBe('a number', (value) => typeof value === 'number' && !Number.isNaN(value));

const SCALARS: Readonly<Record<string, [Rule, (bytes: DataView, at: number, value: number) => void]>> = {
  u32: [wholeNumber(0), (bytes, at, value) => bytes.setUint32(at, value, true)],
  i32: [wholeNumber(-(2 ** 31), 2 ** 31 - 1), (bytes, at, value) => bytes.setInt32(at, value, true)],
  f32: [REAL, (bytes, at, value) => bytes.setFloat32(at, value, true)],
  f16: [REAL, (bytes, at, value) => bytes.setUint16(at, numberToF16(value), true)],
};

function own(table: Fields, name: string): unknown {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}

function fieldNames(type: Type): string[] {
  return type.kind === 'struct' ? type.members.map(({ name }) => name) : [];
}

/** The bytes of one variable. */
class Packer {
  readonly bytes: DataView;
  private readonly layout: Layout;
  private readonly call: ShaderCall;

  constructor({ minBytes }: Variable, layout: Layout, call: ShaderCall) {
    this.bytes = new DataView(new ArrayBuffer(minBytes));
    this.layout = layout;
    this.call = call;
  }

  /** Without a value, it takes the param of its name. */
  writeField(name: string, type: Type, at: number, value: unknown, place: FieldPlace): void {
    const { params } = this.call;
    if (value === undefined && PADDING.test(name)) return;
    const given = value ?? (type.kind === 'struct' ? {} : own(params, name));
    if (given === undefined) {
      const nearest = nearestName(name, Object.keys(params));
      const way = `Give it a value in uniforms. One that is undefined counts as none. Params: ${Object.keys(params).join(', ')}.`;
      throw unmatched(this.call, `the uniform "${name}"`, 'param', nearest, way);
    }
    this.write(type, at, paramOr(value, this.call, place) ?? given, place);
  }

  writeFields(type: StructType, at: number, values: Fields, place: FieldPlace): void {
    for (const member of this.layout.membersOf(type)) {
      this.writeField(member.name, member.type, at + member.offset, own(values, member.name), place.at(member.name));
    }
  }

  private write(type: Type, at: number, value: unknown, place: FieldPlace): void {
    if (type.kind === 'scalar') {
      const [rule, store] = SCALARS[type.scalar];
      const number = typeof value === 'boolean' ? Number(value) : value;
      rule(number, place);
      store(this.bytes, at, number as number);
    } else if (type.kind === 'struct') {
      OBJECT(value, place);
      checkNames(this.call, place, 'field', value as Fields, fieldNames(type));
      this.writeFields(type, at, value as Fields, place);
    } else this.writeList(type, at, value, place);
  }

  /** An array may be given in part. An array of vectors, or a matrix, may also be given as flat numbers. */
  private writeList(type: Type, at: number, value: unknown, place: FieldPlace): void {
    const { element, count = 0 } = elementsOf(type);
    const needs = `must be a list for its ${typeToString(type)}`;
    if (!Array.isArray(value) && !ArrayBuffer.isView(value)) throw place.error(`${needs}, not ${shown(value)}`);
    const items = Array.from(value as unknown[], (item, index) => paramOr(item, this.call, place.at(index)));
    const isFlat = element.kind === 'vector' && items.every((item) => typeof item !== 'object');
    const width = isFlat ? element.size : 1;
    const fits = type.kind === 'array' ? items.length <= count * width : items.length === count * width;
    if (!fits) throw place.error(`${needs}, and has ${items.length} elements`);
    for (const [index, item] of items.entries()) {
      const start = at + Math.floor(index / width) * this.layout.strideOf(type);
      if (isFlat)
        this.write(element.elem, start + (index % width) * this.layout.sizeOf(element.elem), item, place.at(index));
      else this.write(element, start, item, place.at(index));
    }
  }
}

/** The bytes of each of these variables that is used. `given` has values by variable, and by field of any of them. */
export function packUniforms(
  { layout }: Reflection,
  variables: readonly Variable[],
  isUsed: (variable: Variable) => boolean,
  given: Fields,
  call: ShaderCall,
): Map<Variable, DataView> {
  const place = placeOf(call, 'uniforms');
  checkNames(
    call,
    place,
    'field',
    given,
    variables.flatMap(({ name, type }) => [...fieldNames(type), name]),
  );
  const packed = variables.filter(isUsed).map((variable): [Variable, DataView] => {
    const { name, type } = variable;
    const packer = new Packer(variable, layout, call);
    const whole = own(given, name);
    const isByField =
      whole === undefined || (!isRecord(whole) && variables.some((each) => fieldNames(each.type).includes(name)));
    if (type.kind === 'struct' && isByField) packer.writeFields(type, 0, given, place);
    else packer.writeField(name, type, 0, whole, place.at(name));
    return [variable, packer.bytes];
  });
  return new Map(packed);
}
