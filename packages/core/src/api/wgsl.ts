import type { ShaderOptions } from '@opdiff/backends/webgpu/from-wgsl/options';
import type { ShaderCall } from '@opdiff/backends/webgpu/from-wgsl/shader-call';
import type { UserContext } from '@opdiff/backends/webgpu/module';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Params, ParamValue } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';
import {
  ANYTHING,
  FUNCTION,
  fields,
  functionOr,
  mustBe,
  needed,
  OBJECT,
  type Rules,
  TEXT,
  validate,
} from '@opdiff/harness/validate';
import type { Ops } from '@opdiff/ops/index';
import type { AcceptsOf, KernelParams, OpOrSpec, SpecOf } from './op-types.ts';

/** With every value of each convention. */
type ParamsOfOp<Op> = Op extends unknown ? KernelParams<SpecOf<Op>, Required<AcceptsOf<SpecOf<Op>>>> : never;
type NamesIn<Union> = Union extends unknown ? keyof Union : never;
type ValueIn<Union, Name> = Union extends unknown ? Union[Name & keyof Union] : never;
type BuiltInParams = ParamsOfOp<keyof Ops>;

/** Where the op is not named: each param as the built-in ops have it, and any other as a number. */
type AnyParams = { readonly [Name in NamesIn<BuiltInParams>]: ValueIn<BuiltInParams, Name> } & {
  readonly [name: string]: number;
};

type ParamsFor<Op> = [Op] extends [never] ? AnyParams : ParamsOfOp<Op>;

/** What any kernel may say of itself. */
interface Declarations<P, Accepted> {
  /** The name in reports, and for `--kernel`. */
  readonly name?: string;
  /** The values that it takes of each convention. */
  readonly accepts?: Accepted;
  /** `true`, or the reason why not. */
  readonly supports?: (params: P, op: string) => boolean | string;
  /** The shapes that it takes: for a param, its values, or a function of the params that gives them. */
  readonly params?: {
    readonly [Name in keyof P]?: readonly ParamValue[] | ((params: P) => ParamValue | readonly ParamValue[]);
  };
  /** What it computes in, if that is below f32. */
  readonly precision?: Partial<Precision> | ((params: P) => Partial<Precision>);
}

export type WgslOptions<Op extends OpOrSpec = never> = ShaderOptions<ParamsFor<Op>> &
  Declarations<
    ParamsFor<Op>,
    [Op] extends [never] ? Readonly<Record<string, readonly ParamValue[]>> : AcceptsOf<SpecOf<Op>>
  >;

/** An entry of `ops`, in a backend of the kind `webgpu`. */
export interface WgslKernel {
  readonly name?: string;
  readonly accepts?: Record<never, never>;
  readonly [own: `_${string}`]: unknown;
  run(
    operands: object,
    params: object,
    context: { readonly device: GPUDevice; readonly encoder: GPUCommandEncoder },
  ): Promise<void>;
}

const DECLARATIONS = ['name', 'accepts', 'supports', 'params', 'precision'];

const RULES: Rules = {
  bind: functionOr(OBJECT),
  uniforms: functionOr(OBJECT),
  dispatch: needed(mustBe('the number of workgroups, such as ({ rows }) => rows', (value) => value != null)),
  constants: functionOr(OBJECT),
  entryPoint: TEXT,
  preprocess: FUNCTION,
  // These are checked with the backend, which knows the op.
  ...Object.fromEntries(DECLARATIONS.map((key) => [key, ANYTHING])),
};

/** A shader has braces, and a path does not. */
export function isFile(source: unknown): source is string | URL {
  return source instanceof URL || (typeof source === 'string' && /^[^{\n]+$/.test(source));
}

/** `label` names the shader in the device's messages. */
export function kernelOfShader(source: string, label: string, given: unknown): WgslKernel {
  validate(
    source,
    mustBe("a shader's text, or the path or URL of its file", (text) => typeof text === 'string'),
    'the first argument of wgsl()',
  );
  validate(given ?? {}, fields(RULES, { noun: 'option' }), 'the options of wgsl()');
  const options = given as ShaderOptions;
  const specs = new Map<string, Partial<OpSpec>>();
  const removable = new Set(options.preprocess ? source.match(/\w+/g) : []);

  async function run(operands: ShaderCall['operands'], params: Params, context: UserContext): Promise<void> {
    if (context.call === undefined) throw new UsageError("a kernel from wgsl() needs a backend with kind: 'webgpu'");
    const { op, kernel } = context.call;
    const owner = `wgsl() for ${op}${kernel === undefined ? '' : ` (${kernel})`}`;
    const code = options.preprocess ? await options.preprocess(source, params) : source;
    validate(code, TEXT, options.preprocess ? `the result of preprocess in ${owner}` : `the shader of ${owner}`);
    const { runShader } = await import('@opdiff/backends/webgpu/from-wgsl/run');
    const wasRemoved = (name: string): boolean => removable.has(name) && !new Set(code.match(/\w+/g)).has(name);
    runShader(code, label, options, { operands, params, context, table: specs.get(op)?.operands, owner, wasRemoved });
  }

  const declared = Object.entries(options).filter(([key]) => DECLARATIONS.includes(key));
  const kernel = { ...Object.fromEntries(declared), run, _forOp: (spec: OpSpec) => specs.set(spec.name, spec) };
  return kernel as WgslKernel;
}

/** Makes a kernel from a compute shader's text. Name the op, as in `wgsl<'softmax'>(…)`, for its exact params. */
export function wgsl<Op extends OpOrSpec = never>(source: string | URL, options: WgslOptions<Op>): WgslKernel {
  if (!isFile(source)) return kernelOfShader(source, 'shader', options);
  const file = String(source).replace(/^file:.*\/|^(?![./])/, './');
  throw new UsageError(`in a browser, wgsl() cannot read a file. Import its text: import code from '${file}?raw'`);
}
