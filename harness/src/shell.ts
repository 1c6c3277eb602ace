/**
 * PowerShell makes a list of a word with a comma, splats one that starts with @, splits an option at a dot or a colon,
 * and takes a lone `--` for its own.
 */
const NEEDS_NO_QUOTES = /^(--?[a-z][\w-]*|[\w./][\w@%+=:./-]*)$/i;
/** PowerShell takes the curly ones for quotes too. */
const SINGLE_QUOTES = /(['‘’‚‛]+)/;
/** What either shell reads as more than text between double quotes. */
const LIVE_IN_DOUBLE_QUOTES = /["“”„$`!]|\\([\\\n]|$)/;

function quoted(word: string): string {
  if (NEEDS_NO_QUOTES.test(word)) return word;
  if (!SINGLE_QUOTES.test(word)) return `'${word}'`;
  if (!LIVE_IN_DOUBLE_QUOTES.test(word)) return `"${word}"`;
  // The shells share no escape, but both join quoted pieces. PowerShell does so only in a word that does not start
  // with a quote, so the start of a path, a command or a name stays bare.
  const start = /^(\.*\/|[a-z])?/i.exec(word)?.[0] ?? '';
  const pieces = word
    .slice(start.length)
    .split(SINGLE_QUOTES)
    .filter((piece) => piece !== '');
  return start + pieces.map((piece) => (SINGLE_QUOTES.test(piece) ? `"${piece}"` : `'${piece}'`)).join('');
}

/** Joins words into a command in which each stays one word, whatever it holds, both in sh and in PowerShell. */
export function shellCommand(words: readonly string[]): string {
  return words.map(quoted).join(' ');
}

/** By name, without the dashes. A list repeats its flag, and `false` or `undefined` leaves it out. */
export type Flags = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

export function flagWords(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([name, given]) =>
    [given ?? false].flat().flatMap((value) => {
      if (typeof value === 'boolean') return value ? [`--${name}`] : [];
      return [`--${name}`, String(value)];
    }),
  );
}
