/** One copy of some WGSL for each index. An array stays in registers only while all its indices are constants. */
export function unroll(count: number, code: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => code(index)).join('\n');
}
