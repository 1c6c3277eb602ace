import { NATIVE_FUNCTIONS } from '../glsl/natives.ts';
import { fragmentShader, type ShaderPlacement, type ShaderResult, vertexShader } from '../glsl/shaders.ts';
import { FunctionBuilder, StrictKernel, WebGL2Kernel } from '../gpu-js.ts';
import { loaderOfType, ViewArgument } from './view-argument.ts';
import { ViewNode } from './view-node.ts';

/** All that a compile depends on, besides the function. Sizes and float formats are uniforms. */
export interface KernelVariant {
  readonly argumentTypes: readonly string[];
  readonly placement: ShaderPlacement;
  readonly result: ShaderResult;
}

/**
 * A gpu.js kernel that reads and writes views. A stock kernel owns one float texture for its output, and replaces it
 * whenever the size changes. This one draws into the buffer itself, so a run allocates and copies nothing.
 */
export class ViewKernel extends StrictKernel {
  private readonly variant: KernelVariant;

  constructor(gl: WebGL2RenderingContext, source: string, variant: KernelVariant) {
    super(source, {
      context: gl,
      // gpu.js resizes a kernel's canvas as it builds. The real one belongs to users' kernels.
      canvas: {},
      output: [1],
      precision: 'single',
      tactic: 'precision',
      pipeline: true,
      validate: false,
      argumentTypes: variant.argumentTypes,
      returnType: variant.result === 'i32' ? 'Integer' : 'Number',
      nativeFunctions: NATIVE_FUNCTIONS,
    });
    this.variant = variant;
  }

  static override lookupKernelValueType(type: string, ...rest: unknown[]): unknown {
    return loaderOfType(type) === undefined ? WebGL2Kernel.lookupKernelValueType(type, ...rest) : ViewArgument;
  }

  override translateSource(): void {
    const builder = FunctionBuilder.fromKernel(this, ViewNode, { returnType: this.returnType });
    this.translatedSource = builder.getPrototypeString('kernel');
  }

  override getVertexShader(): string {
    return vertexShader(this.variant.placement);
  }

  override getFragmentShader(values: unknown[]): string {
    const { placement, result } = this.variant;
    return fragmentShader(placement, result, this._getMainArgumentsString(values) + this.translatedSource);
  }

  /** It has no output of its own. */
  override _setupOutputTexture(): void {}

  use(values: readonly unknown[]): void {
    this.context.useProgram(this.program);
    for (let i = 0; i < values.length; i++) this.kernelArguments[i].updateValue(values[i]);
  }
}
