import type { Plugin } from 'vitest/config';

const NAMED_IMPORT = /^import \{([^}]*)\} from (["'](?!vitest)[^"']+["']);/gm;

/**
 * vitest reads an imported name through a getter at each use, which doubles the time of code that is all arithmetic.
 * This reads each name once, on the line of its import. That means the same, since no module exports a `let` and Biome
 * refuses import cycles. Test files stay as they are, for `vi.mock`.
 */
export function plainImports(): Plugin {
  return {
    name: 'plain-imports',
    transform(source, id) {
      if (!/(?<!\.test)\.ts$/.test(id)) return undefined;
      const code = source.replace(NAMED_IMPORT, (_, names: string, module: string, at: number) => {
        return `import * as $${at} from ${module}; const {${names.replaceAll(' as ', ': ')}} = $${at};`;
      });
      return { code, map: null };
    },
  };
}
