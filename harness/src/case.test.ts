import { expect, test } from 'vitest';
import { makeCase } from './case.ts';
import { parseCase } from './case-id.ts';
import { erased } from './op-spec.ts';
import { type ParamTable, size } from './params.ts';
import { uniform } from './sources.ts';
import { drawCase } from './trial/draw.ts';

const cols = size('elements of a row', { default: 5, drawUpTo: 9 });
const batch = size('rows', { default: 1, drawUpTo: 4, added: true });

function opWith(params: ParamTable) {
  const shape = (given: Record<string, number>) =>
    Object.fromEntries(Object.keys(params).map((key) => [key, given[key]]));
  const op = {
    name: 'copy',
    params,
    operands: { x: { access: 'read', type: 'f32', shape }, y: { access: 'write', type: 'f32', shape } },
    families: { unit: { about: 'uniform', draw: () => ({ x: uniform(-1, 1) }) } },
    reference: () => ({}),
  };
  return erased(op);
}

const [before, after] = [opWith({ cols }), opWith({ batch, cols })];
const bytesOf = (id: string, spec: typeof before) =>
  drawCase(parseCase(id, [spec]), 3).operands.map(({ image }) => image);

test.each(['copy:cols=5', 'copy:cols=7,poison=nan'])('%s keeps its id and its bytes when a size is added', (id) => {
  expect(parseCase(id, [after]).id).toBe(id);
  expect(bytesOf(id, after)).toEqual(bytesOf(id, before));
});

test('an added size shows in an id only away from its default', () => {
  expect([1, 2].map((value) => makeCase(after, { batch: value }).id)).toEqual(['copy:cols=5', 'copy:batch=2,cols=5']);
  expect(parseCase('copy:batch=2,cols=5', [after]).params.batch).toBe(2);
});
