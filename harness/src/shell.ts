const NEEDS_NO_QUOTES = /^[\w@%+=:,./-]+$/;

/** Joins words into a POSIX shell command in which each stays one word, whatever it holds. */
export function shellCommand(words: readonly string[]): string {
  return words.map((word) => (NEEDS_NO_QUOTES.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(' ');
}
