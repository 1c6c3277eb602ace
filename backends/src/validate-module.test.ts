import { UsageError } from '@opdiff/harness/errors';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { validateModule } from './validate-module.ts';

const run = () => {};
const ops = { matvec: run };
const validate = (module) => validateModule(module, 'src/mine.ts', ALL_OPS);

test.each([
  [undefined, /default export of src\/mine.ts must be an object/],
  [{ name: 'a' }, /has no ops/],
  [{ ops: {} }, /has no ops/],
  [{ opz: ops }, /unknown key "opz".*Did you mean "ops"/],
  [{ ops: { matvek: run } }, /unknown op "matvek" in ops of src\/mine.ts. Did you mean "matvec"/],
  [{ ops: { constructor: run } }, /unknown op "constructor"/],
  [{ ops, name: '' }, /name in .* must be a string/],
  [{ ops, kind: 'wegbpu' }, /Did you mean "webgpu"/],
  [{ ops, features: ['shader-f16'] }, /needs kind: 'webgpu'/],
  [{ ops, kind: 'webgpu', features: 'shader-f16' }, /must be a list of names/],
  [{ ops, setup: 1 }, /setup in .* must be a function/],
  [{ ops, precision: { operands: 'fp16' } }, /Did you mean "f16"/],
  [{ ops, accepts: { wtype: ['f16'] } }, /unknown convention "wtype".*Did you mean "w_type"/],
  [{ ops, accepts: { w_type: ['q4k'] } }, /Did you mean "q4_k"/],
  [{ ops, accepts: { w_type: 'f16' } }, /must be a list of one or more/],
  [{ ops, accepts: { in_place: ['true'] } }, /must be false or true, not "true"/],
  [{ ops, accepts: { head_dim: [64] } }, /not a convention. Limit it with params/],
  [{ ops: { matvec: null } }, /ops.matvec in src\/mine.ts must be a function/],
  [{ ops: { matvec: { run, suports: run } } }, /Did you mean "supports"/],
  [{ ops: { matvec: [] } }, /lists no kernel/],
  [{ ops: { matvec: [{ run }, { name: 'b', run }] } }, /each needs a name of its own/],
  [{ ops: { matvec: ['a', 'a'].map((name) => ({ name, run })) } }, /each needs a name of its own/],
])('%j is refused: %s', (module, message) => {
  expect(() => validate(module)).toThrow(UsageError);
  expect(() => validate(module)).toThrow(message);
});

test('a module with every key is taken as it is', () => {
  const declarations = { accepts: { in_place: [true], frequencies: ['theta'] }, supports: run, precision: run };
  const kernels = ['a', 'b'].map((name) => ({ name, run, pack: run, ...declarations }));
  const hooks = { setup: run, teardown: run, _state: 0 };
  const module = {
    name: 'all',
    kind: 'webgpu',
    features: ['subgroups'],
    ...hooks,
    ...declarations,
    ops: { rope: kernels },
  };
  expect(validate(module)).toBe(module);
});

test('a module without a name takes that of its file, and keeps the methods of its class', () => {
  class Mine {
    ops = ops;
    setup() {}
  }
  const module = validate(new Mine());
  expect([module.name, module.ops, module.setup]).toEqual(['mine', ops, Mine.prototype.setup]);
});
