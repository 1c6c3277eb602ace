/** Holds docs/ops.md and docs/ops/ to the specs. `npm run docs` runs this file to rewrite them. */
import { code, section, table } from '@opdiff/core/commands/op-docs';
import { erased } from '@opdiff/harness/op-spec';
import { OP_GROUPS } from '@opdiff/ops/index';
import { expect, test } from 'vitest';

const TITLES = {
  linear: 'Products and convolution',
  attention: 'Attention, softmax and rope',
  normalize: 'Norms',
  pointwise: 'Pointwise ops',
  select: 'Selection and routing',
  recurrent: 'Recurrent ops',
  movement: 'Caches, casts and copies',
  blocks: 'Fused blocks',
};

const INTRODUCTION = `# Ops

These pages are generated from the specs. \`opdiff list <op>\` prints one op's section: its formula, operands, params,
inputs, bound and known faults. To test an op that is not here, [write its formula](formulas.md).

Tensors are row-major. An operand marked \`?\` is absent in some cases, and the kernel then gets \`undefined\`. A
convention keeps its default unless the kernel [accepts](backends.md#conventions) other values. A default that follows
from other sizes is shown for their defaults. Every op also has the param \`poison\` (\`huge\` or \`nan\`: what fills
memory that must not matter), the convention \`offsets\`, and the known faults that all ops share, such as an output
that is never written. [How a verdict is reached](verdicts.md) explains the radius; \`u\` is 2⁻²⁴.`;

const groups = Object.entries(OP_GROUPS).map(([group, specs]) => ({ group, specs: specs.map(erased) }));

test('docs/ops.md lists each op with its conventions', async () => {
  const parts = groups.flatMap(({ group, specs }) => {
    const rows = specs.map(({ name, params }) => {
      const conventions = Object.keys(params).filter((key) => params[key].kind === 'convention');
      return [`[${name}](ops/${group}.md#${name})`, conventions.map(code).join(' ')];
    });
    return [`## ${TITLES[group]}`, table(['op', 'conventions'], rows)];
  });
  await expect(`${[INTRODUCTION, ...parts].join('\n\n')}\n`).toMatchFileSnapshot('../docs/ops.md');
});

test.each(groups)('the page $group describes its ops', async ({ group, specs }) => {
  const contents = specs.map(({ name }) => `[${name}](#${name})`).join(', ');
  const head = `# ${TITLES[group]}\n\n${contents}. [All ops, and how to read these tables](../ops.md).`;
  const sections = specs.map((spec, index) => section(spec, specs.slice(0, index)));
  await expect(`${[head, ...sections].join('\n\n')}\n`).toMatchFileSnapshot(`../docs/ops/${group}.md`);
});

test('a page tells the two kinds of NVFP4 apart by what their tensor scale does', () => {
  const page = section(erased(OP_GROUPS.linear[0]));
  expect(page).toMatch(/nvfp4_modelopt` .* then times the `w_scale` of its matrix/);
  expect(page).toMatch(/nvfp4_compressed` .* then over the `w_scale` of its matrix/);
});
