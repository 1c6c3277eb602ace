import type { Case } from '../case.ts';

/** Runs the cases in order on a new device, and says whether the last one fails. */
export type Replay = (cases: readonly Case[]) => Promise<boolean>;

/**
 * For a failure that passes on its own: the earlier cases that it needs, as few as halving finds.
 * Undefined if it does not fail again even after all of them.
 */
export async function neededHistory(
  failure: Case,
  earlier: readonly Case[],
  replay: Replay,
): Promise<Case[] | undefined> {
  if (earlier.length === 0) return undefined;
  const predecessor = earlier.slice(-1);
  if (await replay([...predecessor, failure])) return predecessor;
  if (earlier.length === 1 || !(await replay([...earlier, failure]))) return undefined;
  let needed = [...earlier];
  while (needed.length > 1) {
    const middle = needed.length >> 1;
    const [firstHalf, secondHalf] = [needed.slice(0, middle), needed.slice(middle)];
    if (await replay([...firstHalf, failure])) needed = firstHalf;
    else if (await replay([...secondHalf, failure])) needed = secondHalf;
    else break;
  }
  return needed;
}
