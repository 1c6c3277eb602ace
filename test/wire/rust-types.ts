/** The tables in clients/rust/src/generated, which the crate's macros expand into types. */
import { completeParams } from '@opdiff/harness/case';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { FORMATS } from '@opdiff/harness/dtype';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Param } from '@opdiff/harness/params';

const NOTICE = '// Generated from the specs by `npm run docs`.';
/** The element types of operands whose format is fixed. Any other starts as f32. */
const ELEMENTS = { i32: 'i32', ue8m0: 'Ue8m0', fp8_e4m3: 'Fp8E4m3', uint4: 'u8' };

/** `fp8_e4m3` is `Fp8E4m3`, and `q4_0` is `Q4_0`: an underscore stays only between digits. */
export function typeName(name: string): string {
  return name.replace(/(?:^|_)([a-z])/g, (_, letter) => letter.toUpperCase());
}

/** Brackets and the like would be Markdown to rustdoc. */
const doc = (text: string): string => JSON.stringify(text.replace(/[[\]<>*]/g, '\\$&'));

function paramType(name: string, param: Param): string {
  if (!('values' in param)) return param.kind === 'size' ? 'usize' : 'f32';
  if (typeof param.values[0] === 'boolean') return 'bool';
  return param.values.every((value) => Object.hasOwn(FORMATS, String(value))) ? 'Dtype' : typeName(name);
}

const indented = (lines: readonly string[]): string[] => lines.map((line) => `    ${line}`);
const block = (head: string, lines: readonly string[]): string[] => [`${head} {`, ...indented(lines), '}'];

function operandLines(spec: OpSpec): string[] {
  const defaults = completeParams(spec, {});
  return Object.entries(spec.operands).map(([name, operand]) => {
    const { access, type, present } = operand;
    const tensor = `${access === 'read' ? 'Input' : 'Output'}<'a${type in ELEMENTS ? `, ${ELEMENTS[type]}` : ''}>`;
    const axes = present?.(defaults) === false ? '' : ` \`[${Object.keys(operand.shape(defaults)).join(', ')}]\``;
    return `${name}: ${present === undefined ? tensor : `Option<${tensor}>`} = "${access}, ${type}${axes}",`;
  });
}

function opLines(spec: OpSpec): string[] {
  const params = Object.entries<Param>({ ...spec.params, offsets: CONVENTIONS.offsets });
  const fields = (conventions: boolean): string[] =>
    params
      .filter(([, { kind }]) => (kind === 'convention') === conventions)
      .map(([name, param]) => `${name}: ${paramType(name, param)} = ${doc(param.about)},`);
  const enums = params.flatMap(([name, param]) => {
    if (!('values' in param) || paramType(name, param) !== typeName(name)) return [];
    const variants = param.values.map((value) => `${typeName(String(value))} "${value}"`);
    // Only a convention can gain values in a later release.
    const attribute = param.kind === 'convention' ? '#[non_exhaustive] ' : '';
    return [`${attribute}enum ${typeName(name)} { ${variants.join(', ')} }`];
  });
  const formula = ['```text', ...spec.formula.split('\n'), '```'].map((line) => `/// ${line}`.trimEnd());
  const body = [
    ...block('operands', operandLines(spec)),
    ...block('params', fields(false)),
    ...block('conventions', fields(true)),
    ...enums,
  ];
  return [...formula, ...block(spec.name, body)];
}

export function opsTable(specs: readonly OpSpec[]): string {
  return `${[NOTICE, ...specs.flatMap((spec) => ['', ...block('crate::op!', opLines(spec))])].join('\n')}\n`;
}

/** Each format, with the elements and the bytes of its block. */
export function dtypesTable(): string {
  const rows = Object.entries(FORMATS)
    .filter(([name]) => name !== 'f64')
    .map(([name, { elements, bytes }]) => `${typeName(name)} "${name}" ${elements} ${bytes},`);
  return `${[NOTICE, '', ...block('dtypes!', rows)].join('\n')}\n`;
}
