/** Loads, stores, and the elements and members of a place. */
import { cached } from '@opdiff/harness/helpers';
import type { StructType, Type } from 'wesl/core';
import type { Kind } from '../run/numbers.ts';
import { NotCovered } from '../run/watch.ts';
import type { Body, Place, Source, Value } from './body.ts';
import { elementsOf, kindsOf } from './layout.ts';

/** Each number of a value is a line of code. */
const MAX_NUMBERS_COPIED = 4096;

const counts = new WeakMap<Type, number>();

export function countOf(type: Type): number {
  return cached(counts, type, () => kindsOf(type).length);
}

const isLiteral = (part: string): boolean => /^\(?-?[\d.]/.test(part);

function sum(at: string, offset: number): string {
  if (isLiteral(at)) return String(Number(at) + offset);
  return offset === 0 ? at : `${at} + ${offset}`;
}

export function placeOf(value: Value, name = 'a value'): Place {
  return { kind: 'value', name, ...value };
}

/** The part that lies this many numbers, or in a buffer this many bytes, into a place. */
function partOf(place: Place, type: Type, numbers: number, bytes: () => number): Place {
  if ('parts' in place) return { ...place, type, parts: place.parts.slice(numbers, numbers + countOf(type)) };
  return { ...place, type, at: sum(place.at, place.kind === 'array' ? numbers : bytes()) };
}

export function memberOf(body: Body, place: Place, struct: StructType, name: string): Place {
  const index = struct.members.findIndex((member) => member.name === name);
  const before = struct.members.slice(0, index).reduce((total, { type }) => total + countOf(type), 0);
  return partOf(place, struct.members[index].type, before, () => body.unit.layout.membersOf(struct)[index].offset);
}

/** Of an array that fills the rest of its binding. */
export function lengthOf(body: Body, place: Place): string {
  if (place.kind !== 'memory') throw new NotCovered(`the size of ${place.name}`);
  return `((${place.root}.bytes - (${place.at})) / ${body.unit.layout.strideOf(place.type)} | 0)`;
}

export function elementOf(body: Body, whole: Place, index: string): Place {
  const place = whole.type.kind === 'vector' ? { ...whole, vector: whole } : whole;
  const { element, count } = elementsOf(place.type);
  const stride = (): number => body.unit.layout.strideOf(place.type);
  const known = Number(index);
  if (known < (count ?? 0)) return partOf(place, element, known * countOf(element), () => known * stride());
  if ('parts' in place) {
    const list = `[${place.parts}]`;
    const root = place.parts.every(isLiteral) ? body.unit.table(list) : body.hold(list);
    return elementOf(body, { kind: 'array', type: place.type, name: place.name, root, at: '0' }, index);
  }
  const limit = count ?? lengthOf(body, place);
  const inside = `${place.at} + ${index} * ${place.kind === 'array' ? countOf(element) : stride()}`;
  const at = body.hold(`${index} >>> 0 < ${limit} ? ${inside} | 0 : run.outside(${index}, ${limit})`);
  return { ...place, type: element, at };
}

/** Each number of the place, with its offset. */
function numbersOf(body: Body, place: Place & { at: string }): { kind: Kind; at: string }[] {
  if (countOf(place.type) > MAX_NUMBERS_COPIED) throw new NotCovered(`a copy of the whole of ${place.name}`);
  return body.unit.layout
    .leavesOf(place.type)
    .map(({ kind, offset }, index) => ({ kind, at: sum(place.at, place.kind === 'array' ? index : offset) }));
}

export function load(body: Body, place: Place, source: Source): Value {
  if ('parts' in place) return place;
  const { root, type } = place;
  const site = body.site(source, { variable: place.name });
  const parts = numbersOf(body, place).map(({ kind, at }) => {
    if (place.kind === 'array')
      return isLiteral(at) ? `${root}[${at}]` : `${at} < 0 ? run.readOutside(${site}, '${kind}') : ${root}[${at}]`;
    if (kind === 'f32' || kind === 'f16') return `${root}.load${kind.toUpperCase()}(${at}, ${site})`;
    return `${root}.loadWord(${at}, ${site}, '${kind}')${kind === 'u32' ? ' >>> 0' : ''}`;
  });
  return { type, parts: parts.map((part) => body.hold(part)) };
}

export function store(body: Body, place: Place, { parts }: Value, source: Source): void {
  if (place.kind === 'value') throw new NotCovered('an assignment to a swizzle');
  if ('parts' in place) {
    // As in `v = v.yx`, a part may be one of the variables that change.
    const held = parts.length > 1 ? parts.map((part) => body.hold(part)) : parts;
    for (const [index, name] of place.parts.entries()) body.emit(`${name} = ${held[index]};`);
    return;
  }
  const site = body.site(source, { variable: place.name });
  for (const [index, { kind, at }] of numbersOf(body, place).entries()) {
    const method = kind === 'f32' || kind === 'f16' ? kind.toUpperCase() : 'Word';
    if (place.kind === 'memory') body.emit(`${place.root}.store${method}(${at}, ${site}, ${parts[index]});`);
    else body.emit(`if (${at} < 0) run.writeOutside(${site}); else ${place.root}[${at}] = ${parts[index]};`);
  }
  if (place.vector?.kind !== 'memory') return;
  for (const { at } of numbersOf(body, place.vector)) body.emit(`${place.root}.storedBeside(${at}, ${site});`);
}
