/** Holds the Rust crate's types to the specs. `npm run docs` runs this file to rewrite them. */
import { erased } from '@opdiff/harness/op-spec';
import { OP_GROUPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';
import { dtypesTable, opsTable } from './rust-types.ts';

const FOLDER = '../../clients/rust/src/generated';

test('the Rust crate has the operands and params of every op', async () => {
  await expect(opsTable(Object.values(OP_GROUPS).flat().map(erased))).toMatchFileSnapshot(`${FOLDER}/ops.rs`);
});

test('the Rust crate has every number format', async () => {
  await expect(dtypesTable()).toMatchFileSnapshot(`${FOLDER}/dtypes.rs`);
});
