// biome-ignore-all lint/correctness/noNodejsModules: it belongs with the file writer, and no page imports it
import { getSystemErrorMap } from 'node:util';
import { messageOf, UsageError } from '../errors.ts';

/** Why the file system refused, without the code and the call that Node puts in its message. */
export function fileProblem(error: unknown): string {
  return getSystemErrorMap().get(Object(error).errno)?.[1] ?? messageOf(error);
}

/** For the `catch` of a read. */
export function cannotRead(path: string): (error: unknown) => never {
  return (error) => {
    throw new UsageError(`cannot read ${path}: ${fileProblem(error)}`);
  };
}
