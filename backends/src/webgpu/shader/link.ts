/** WGSL declarations by the name that each declares. */
export type Library = Readonly<Record<string, string>>;

const IDENTIFIER = /[A-Za-z_]\w*/g;
const BEFORE_DECLARATION = /\n\s*\n(?=\s*(?:\/\/.*\s*)*(?:fn |const |struct |var<|@))/;
const COMMENT = /\/\/.*/g;

/**
 * Makes a library of WGSL source in which a blank line comes before each declaration, and its comment if it has
 * one.
 */
export function library(source: string): Library {
  const declarations = source.trim().split(BEFORE_DECLARATION);
  return Object.fromEntries(declarations.map((declaration) => [declaredName(declaration), declaration]));
}

function declaredName(declaration: string): string {
  const match = /\b(?:fn|const|struct|var<[^>]*>)\s+(\w+)/.exec(declaration.replace(COMMENT, ''));
  if (match === null) throw new Error(`this WGSL declares nothing: ${declaration}`);
  return match[1];
}

/** The declarations that `code` needs, directly or not. Leaving out the rest keeps compiles short and bindings few. */
export function link(code: string, available: Library): Map<string, string> {
  const needed = new Map<string, string>();
  const visit = (text: string): void => {
    for (const name of text.replace(COMMENT, '').match(IDENTIFIER) ?? []) {
      if (needed.has(name) || !Object.hasOwn(available, name)) continue;
      needed.set(name, available[name]);
      visit(available[name]);
    }
  };
  visit(code);
  return needed;
}
