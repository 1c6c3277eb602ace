import { type Ast, type LoopParts, WebGL2FunctionNode } from '../gpu-js.ts';
import { loaderOfType } from './view-argument.ts';

const COMPARISONS = new Set(['===', '!==', '<=', '>=']);

/** gpu.js's translator, taught to index views and to keep integers whole. */
export class ViewNode extends WebGL2FunctionNode {
  override getType(ast: Ast): string {
    return ast.type === 'BinaryExpression' && COMPARISONS.has(ast.operator) ? 'Boolean' : super.getType(ast);
  }

  override getLookupType(type: string): string {
    const loader = loaderOfType(type);
    if (loader === undefined) return super.getLookupType(type);
    return loader === 'i32' ? 'Integer' : 'Number';
  }

  /** gpu.js keeps an integer in a float variable, which loses indices past 2²⁴. */
  override astVariableDeclaration(ast: Ast, glsl: string[]): string[] {
    const [{ id, init }, ...others] = ast.declarations;
    if (others.length > 0 || this.getType(init) !== 'Integer') return super.astVariableDeclaration(ast, glsl);
    this.getDeclaration(id).valueType = 'Integer';
    glsl.push(`int ${this.markupUserName(id.name)} = `);
    this.castValueToInteger(init, glsl).push(';');
    return glsl;
  }

  /**
   * For WebGL 1's sake gpu.js rewrites a loop with a dynamic bound. It then ends after `loopMaxIterations`, and a
   * `continue` skips its update. WebGL2 takes any loop as it is.
   */
  override emitForParts(parts: LoopParts, glsl: string[]): string[] {
    return super.emitForParts({ ...parts, isSafe: true }, glsl);
  }

  /** gpu.js hoists into a float any index that looks like a read of one of its own textures. We have none. */
  override astStatementWithHoisting(ast: Ast, glsl: string[]): string[] {
    return this.astGeneric(ast, glsl);
  }

  override astMemberExpression(ast: Ast, glsl: string[]): string[] {
    const { name, type, xProperty, yProperty, zProperty } = this.getMemberExpressionDetails(ast);
    if (loaderOfType(type) === undefined) return super.astMemberExpression(ast, glsl);
    glsl.push(`${this.markupUserName(name)}At(`);
    this.memberExpressionXYZ(xProperty, yProperty, zProperty, glsl).push(')');
    return glsl;
  }
}
