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

/** The defaults, or one other choice. All of an op's operands share it, as each try traces the formula. */
interface Variant {
  readonly label: string;
  readonly switches: readonly string[];
  readonly params: Params;
  /** The valid changes of one size. */
  readonly resized: readonly { readonly name: string; readonly params: Params }[];
}

function variantOf(spec: OpSpec, label: string, given: Params, switches: readonly string[]): Variant {
  const params = tellingParams(spec, given);
  const resized = sizeNames(spec).flatMap((name) => {
    const size = Number(params[name]);
    return [size + 1, 2 * size, Math.floor(size / 2)]
      .map((other) => ({ name, params: { ...params, [name]: other } }))
      .filter((other) => paramsProblem(spec, other.params) === undefined);
  });
  return { label, switches, params, resized };
}

function variantsOf(spec: OpSpec): Variant[] {
  const choices = Object.entries(spec.params).flatMap(([name, param]) => {
    const switches = switchesOf(param).map(([key, [on]]) => code(`${key}=${on}`));
    return ('values' in param ? param.values.slice(1) : []).map((value) =>
      variantOf(spec, code(`${name}=${value}`), switchedOn(spec, { [name]: value }), switches),
    );
  });
  return [variantOf(spec, USUAL, {}, []), ...choices];
}

const variantsBySpec = new WeakMap<OpSpec, Variant[]>();

/** `[tokens, 1, cols]`, or `[pairs]` (`pairs` depends on `rotary_dim`) */
function describeShape(spec: OpSpec, operand: string, variant: Variant): string {
  const { shape } = spec.operands[operand];
  const { params } = variant;
  const resized = variant.resized.map((each) => ({ ...each, lengths: Object.values(shape(each.params)) }));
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
  const variants = cached(variantsBySpec, spec, () => variantsOf(spec));
  const labels = new Map<string, string[]>();
  for (const variant of variants.filter(({ params }) => present?.(params) ?? true)) {
    const { label, switches } = variant;
    const alike = cached(labels, describeShape(spec, operand, variant), () => []);
    // The choice that turns this one on may have said it already.
    if (!switches.some((each) => alike.includes(each))) alike.push(label);
  }
  if (labels.size === 1) return [...labels.keys()][0];
  return [...labels].map(([text, all]) => `${text} ${all[0] === USUAL ? USUAL : `if ${all.join(' or ')}`}`).join('; ');
}
