/** An axis's name alone misleads where its length is not the param of that name. Shapes are code, so this tries them. */
import { completeParams, paramsProblem, repairedCase, sizeNames, switchedOn } from '@opdiff/harness/case';
import { cached } from '@opdiff/harness/helpers';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type Params, switchesOf } from '@opdiff/harness/params';

const USUAL = 'by default';

const code = (text: string): string => `\`${text}\``;

/** The default sizes, but none of 1 if it can be helped: such an axis cannot be told from a fixed one. */
function tellingParams(spec: OpSpec, given: Params = {}): Params {
  let params = repairedCase(spec, given)?.params ?? completeParams(spec, given);
  for (const name of sizeNames(spec)) {
    const wider = { ...params, [name]: 2 };
    if (params[name] === 1 && paramsProblem(spec, wider) === undefined) params = wider;
  }
  return params;
}

/** `[tokens, 1, cols]`, or `[pairs]` (`pairs` depends on `rotary_dim`) */
function describeShape(spec: OpSpec, operand: string, params: Params): string {
  const { shape } = spec.operands[operand];
  const resized = sizeNames(spec).flatMap((name) => {
    const size = Number(params[name]);
    return [size + 1, 2 * size, Math.floor(size / 2)]
      .map((other): Params => ({ ...params, [name]: other }))
      .filter((other) => paramsProblem(spec, other) === undefined)
      .map((other) => ({ name, params: other, lengths: Object.values(shape(other)) }));
  });
  const notes: string[] = [];
  const axes = Object.entries(shape(params)).map(([axis, length], at) => {
    const isLength = (name: string): boolean =>
      params[name] === length && resized.every((each) => each.params[name] === each.lengths[at]);
    // A name such as `3 · hidden` says it all.
    if (isLength(axis) || /\W/.test(axis)) return axis;
    const causes = [...new Set(resized.filter(({ lengths }) => lengths[at] !== length).map(({ name }) => name))];
    const equal = causes.length === 0 ? String(length) : causes.find(isLength);
    if (equal !== undefined && (axis in spec.params || /^axis\d$/.test(axis))) return equal;
    notes.push(
      `${code(axis)} ${equal === undefined ? `depends on ${causes.map(code).join(', ')}` : `= ${code(equal)}`}`,
    );
    return axis;
  });
  return code(`[${axes.join(', ')}]`) + (notes.length === 0 ? '' : ` (${notes.join('; ')})`);
}

/** The operand's shape under the defaults, and then under each choice that changes it. */
export function describeShapes(spec: OpSpec, operand: string): string {
  const { present } = spec.operands[operand];
  const defaults = tellingParams(spec);
  const choices = Object.entries(spec.params).flatMap(([name, param]) =>
    'values' in param ? param.values.slice(1).map((value) => ({ name, value })) : [],
  );
  const variants = [
    { label: USUAL, params: defaults, switches: [] as string[] },
    ...choices.map(({ name, value }) => ({
      label: code(`${name}=${value}`),
      switches: switchesOf(spec.params[name]).map(([key, [on]]) => code(`${key}=${on}`)),
      params: tellingParams(spec, switchedOn(spec, { [name]: value })),
    })),
  ].filter(({ params }) => present?.(params) ?? true);
  const labels = new Map<string, string[]>();
  for (const { label, params, switches } of variants) {
    const alike = cached(labels, describeShape(spec, operand, params), () => []);
    // The choice that turns this one on may have said it already.
    if (!switches.some((each) => alike.includes(each))) alike.push(label);
  }
  if (labels.size === 1) return [...labels.keys()][0];
  return [...labels].map(([text, all]) => `${text} ${all[0] === USUAL ? USUAL : `if ${all.join(' or ')}`}`).join('; ');
}
