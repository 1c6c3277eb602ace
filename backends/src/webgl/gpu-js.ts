import bundle from 'gpu.js/dist/gpu-browser.js';
import type { GpuJs, GpuTexture } from './types.ts';

// gpu.js exports its compiler's classes, but types few of their members. These are the ones that we use.

/** An ESTree node. */
export interface Ast {
  readonly type: string;
  readonly name: string;
  readonly operator: string;
  readonly declarations: readonly { readonly id: Ast; readonly init: Ast }[];
}

interface MemberDetails {
  readonly name: string;
  readonly type: string;
  readonly xProperty?: Ast;
  readonly yProperty?: Ast;
  readonly zProperty?: Ast;
}

export interface LoopParts {
  readonly isSafe: boolean;
}

/** Translates one function to GLSL. */
interface FunctionNode {
  getType(ast: Ast): string;
  getLookupType(type: string): string;
  getDeclaration(identifier: Ast): { valueType: string };
  getMemberExpressionDetails(ast: Ast): MemberDetails;
  markupUserName(name: string): string;
  astGeneric(ast: Ast, glsl: string[]): string[];
  astStatementWithHoisting(ast: Ast, glsl: string[]): string[];
  emitForParts(parts: LoopParts, glsl: string[]): string[];
  astVariableDeclaration(ast: Ast, glsl: string[]): string[];
  astMemberExpression(ast: Ast, glsl: string[]): string[];
  castValueToInteger(ast: Ast, glsl: string[]): string[];
  memberExpressionXYZ(x: Ast | undefined, y: Ast | undefined, z: Ast | undefined, glsl: string[]): string[];
}

export interface Uniforms {
  readonly context: WebGL2RenderingContext;
  setUniform1i(name: string, value: number): void;
  setUniform2iv(name: string, value: readonly number[]): void;
  setUniform3iv(name: string, value: readonly number[]): void;
  setUniform4iv(name: string, value: readonly number[]): void;
}

interface Kernel extends Uniforms {
  readonly program: WebGLProgram;
  readonly kernelArguments: readonly { updateValue(value: unknown): void }[];
  readonly TextureConstructor: TextureClass;
  readonly returnType: string;
  translatedSource: string;
  build(...values: unknown[]): void;
  translateSource(): void;
  requestFallback(values: unknown[], reason?: string): void;
  getVertexShader(): string;
  getFragmentShader(values: unknown[]): string;
  _getMainArgumentsString(values: unknown[]): string;
  _setupOutputTexture(): void;
  destroy(): void;
}

interface KernelClass {
  new (source: string, settings: object): Kernel;
  lookupKernelValueType(type: string, ...rest: unknown[]): unknown;
}

/** What gpu.js hands to the class of a kernel's argument. */
export interface ArgumentSettings {
  readonly name: string;
  readonly type: string;
  readonly kernel: Uniforms;
  onRequestIndex(): number;
}

/** A texture as gpu.js holds it. */
export interface RawTexture extends GpuTexture {
  readonly type: string;
  readonly texture: WebGLTexture;
  readonly context: unknown;
  readonly kernel: { readonly immutable?: boolean };
}

export type TextureClass = new (settings: object) => RawTexture;

export interface Gpu extends GpuJs {
  Kernel: KernelClass;
  destroy(): Promise<void>;
}

interface Library {
  readonly GPU: new (settings: { canvas: unknown; context: WebGL2RenderingContext; mode: 'webgl2' }) => Gpu;
  readonly WebGL2Kernel: KernelClass;
  readonly WebGL2FunctionNode: new () => FunctionNode;
  readonly FunctionBuilder: {
    fromKernel(
      kernel: Kernel,
      node: new () => FunctionNode,
      settings: object,
    ): { getPrototypeString(name: string): string };
  };
  readonly Texture: abstract new () => RawTexture;
  readonly utils: { sanitizeName(name: string): string };
}

export const { GPU, WebGL2Kernel, WebGL2FunctionNode, FunctionBuilder, Texture, utils } = bundle as Library;

/** gpu.js runs in JavaScript what it cannot compile, and only warns. A verdict on that would not be one on WebGL. */
export class StrictKernel extends WebGL2Kernel {
  override requestFallback(_values: unknown[], reason = 'it gave no reason'): never {
    throw new Error(`gpu.js would run this kernel in JavaScript instead of WebGL: ${reason}`);
  }
}
