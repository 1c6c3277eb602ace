/** Keeps the indices of the largest scores in order, by insertion. */
export function largestChooser(
  scores: Float32Array,
  chosen: Int32Array,
  count: number,
  ties: string,
): (from: number, length: number, to: number) => void {
  const laterWins = ties === 'highest';
  return (from, length, to) => {
    chosen.fill(-1, to, to + count);
    for (let index = 0; index < length; index++) {
      const score = scores[from + index];
      let slot = Math.min(index, count);
      for (; slot > 0; slot--) {
        const rival = chosen[to + slot - 1];
        if (score < scores[from + rival] || (score === scores[from + rival] && !laterWins)) break;
        if (slot < count) chosen[to + slot] = rival;
      }
      if (slot < count) chosen[to + slot] = index;
    }
  };
}
