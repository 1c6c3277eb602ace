export type Space = 'workgroup' | 'storage';

/** A place in a shader's source where it touches memory, waits or loops. */
export interface Site {
  readonly line: number;
  readonly text: string;
  /** The function that it is in. */
  readonly within: string;
  /** That function is the entry point. */
  readonly isInEntry: boolean;
  /** The lines of the loops around it, the outermost first. */
  readonly loops: readonly number[];
  /** Of an access. */
  readonly variable?: string;
  /** It is a barrier or a loop, which some case should pass. */
  readonly mustPass?: boolean;
  /** Of a barrier: the memory that it orders. */
  readonly orders?: Space;
}

export function quote({ line, text }: Site): string {
  return `line ${line} \`${text}\``;
}
