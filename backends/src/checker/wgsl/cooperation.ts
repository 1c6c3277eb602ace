/** The built-in functions by which invocations work together: barriers, atomics and subgroups. */
import type { Type } from 'wesl/core';
import type { Space } from '../run/site.ts';
import { NotCovered } from '../run/watch.ts';
import type { Body, Place, Source, Value } from './body.ts';
import { kindOf, operation, rounded } from './operators.ts';
import { countOf } from './places.ts';

export function barrier(body: Body, orders: Space | undefined, source: Source): void {
  const site = body.site(source, { orders, mustPass: true });
  body.waits = true;
  body.emit(`passed[${site}] = 1; yield ${site};`);
}

const UPDATES: Readonly<Record<string, string>> = { Add: '+', Sub: '-', And: '&', Or: '|', Xor: '^' };

export function atomic(body: Body, name: string, place: Place, args: readonly Value[], source: Source): string[] {
  if (place.kind !== 'memory') throw new NotCovered(`an atomic in ${place.name}`);
  const [kind, what] = [kindOf(place), name.slice('atomic'.length)];
  const [operand, replacement] = args.map(({ parts }) => parts[0]);
  const where = (): string => `${place.at}, ${body.site(source, { variable: place.name })}`;
  const load = what === 'Load' ? 'loadAtomic' : 'peekAtomic';
  const old = what === 'Store' ? '' : body.hold(rounded(kind, `${place.root}.${load}(${where()})`));
  const store = what === 'Store' ? 'storeAtomic' : 'updateAtomic';
  const put = (value: string): void => body.emit(`${place.root}.${store}(${where()}, ${value});`);
  if (what === 'CompareExchangeWeak') {
    put(`${old} == ${operand} ? ${replacement} : ${old}`);
    return [old, body.hold(operation('==', kind, old, operand))];
  }
  if (what === 'Store' || what === 'Exchange') put(operand);
  else if (what === 'Max' || what === 'Min') put(`Math.${what.toLowerCase()}(${old}, ${operand})`);
  else if (Object.hasOwn(UPDATES, what)) put(operation(UPDATES[what], kind, old, operand));
  else if (what !== 'Load') throw new NotCovered(`the function ${name}`);
  return [old];
}

export function subgroupCall(body: Body, name: string, args: readonly Value[], type: Type, source: Source): Value {
  const [{ parts: values = [] } = {}, { parts: [other] = ['0'] } = {}] = args;
  const path = body.pathTo(body.site(source));
  body.waits = true;
  const result = body.hold(
    `yield { path: ${path}, name: '${name}', kind: '${kindOf({ type })}', values: [${values}], other: ${other} }`,
  );
  return { type, parts: Array.from({ length: countOf(type) }, (_, index) => body.hold(`${result}[${index}]`)) };
}
