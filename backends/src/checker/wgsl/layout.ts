/** Where the numbers of a WGSL type lie in memory. */
import { roundUp } from '@opdiff/harness/dtype';
import { type StructType, type Type, type TypeContext, typeToString, vecType } from 'wesl/core';
import type { Kind } from '../run/numbers.ts';
import { NotCovered } from '../run/watch.ts';
import { numberIn } from './parse.ts';

export interface Member {
  readonly name: string;
  readonly type: Type;
  readonly offset: number;
}

/** One number of a value. */
export interface Leaf {
  readonly kind: Kind;
  readonly offset: number;
}

/** Of a vector, a matrix's columns, or an array. An array whose buffer sets its length has no count. */
export function elementsOf(type: Type): { element: Type; count: number | undefined } {
  if (type.kind === 'vector') return { element: type.elem, count: type.size };
  if (type.kind === 'matrix') return { element: vecType(type.rows, type.elem), count: type.cols };
  if (type.kind === 'array') return { element: type.elem, count: type.count };
  throw new NotCovered(`the type ${typeToString(type)}`);
}

/** The types of its numbers, in order. */
export function kindsOf(type: Type): Kind[] {
  if (type.kind === 'scalar') return [type.scalar as Kind];
  if (type.kind === 'atomic') return kindsOf(type.elem);
  if (type.kind === 'struct') return type.members.flatMap((member) => kindsOf(member.type));
  const { element, count = 1 } = elementsOf(type);
  return Array<Kind[]>(count).fill(kindsOf(element)).flat();
}

export class Layout {
  private readonly context: TypeContext;

  constructor(context: TypeContext) {
    this.context = context;
  }

  alignOf(type: Type): number {
    if (type.kind === 'scalar' || type.kind === 'atomic') return this.sizeOf(type);
    if (type.kind === 'vector') return this.sizeOf(type.elem) * (type.size === 2 ? 2 : 4);
    if (type.kind !== 'struct') return this.alignOf(elementsOf(type).element);
    return Math.max(...type.members.map((_, index) => this.ofMember(type, index, 'align')));
  }

  /** An array with no count has one element. */
  sizeOf(type: Type): number {
    if (type.kind === 'scalar') return type.scalar === 'f16' ? 2 : 4;
    if (type.kind === 'atomic') return 4;
    if (type.kind === 'vector') return type.size * this.sizeOf(type.elem);
    if (type.kind !== 'struct') return (elementsOf(type).count ?? 1) * this.strideOf(type);
    const last = type.members.length - 1;
    return roundUp(this.membersOf(type)[last].offset + this.ofMember(type, last, 'size'), this.alignOf(type));
  }

  /** From one element to the next. */
  strideOf(type: Type): number {
    const { element } = elementsOf(type);
    return roundUp(this.sizeOf(element), this.alignOf(element));
  }

  membersOf(struct: StructType): Member[] {
    let end = 0;
    return struct.members.map(({ name, type }, index) => {
      const offset = roundUp(end, this.ofMember(struct, index, 'align'));
      end = offset + this.ofMember(struct, index, 'size');
      return { name, type, offset };
    });
  }

  leavesOf(type: Type, offset = 0): Leaf[] {
    if (type.kind === 'scalar' || type.kind === 'atomic') return [{ kind: kindsOf(type)[0], offset }];
    if (type.kind === 'struct')
      return this.membersOf(type).flatMap((member) => this.leavesOf(member.type, offset + member.offset));
    const [{ element, count = 1 }, stride] = [elementsOf(type), this.strideOf(type)];
    return Array.from({ length: count }, (_, index) => this.leavesOf(element, offset + index * stride)).flat();
  }

  private ofMember({ members, structElem }: StructType, index: number, attribute: 'align' | 'size'): number {
    const given = numberIn(attribute, structElem?.members[index].attributes, this.context);
    return given ?? (attribute === 'align' ? this.alignOf(members[index].type) : this.sizeOf(members[index].type));
  }
}
