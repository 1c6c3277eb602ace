import { UsageError } from '@opdiff/harness/errors';

type Shape = readonly number[];

export function shown(shape: Shape): string {
  return `[${shape.join(', ')}]`;
}

/** For a tensor in a file that has none of the shapes that the config allows. */
export function wrongShape(label: string, stored: Shape, allowed: readonly Shape[]): UsageError {
  const implied = [...new Set(allowed.map(shown))].join(' or ');
  return new UsageError(
    `${label} has shape ${shown(stored)}, but the config implies ${implied}. Do config and weights belong together?`,
  );
}
