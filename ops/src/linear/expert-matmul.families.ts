/** The inputs of every product, with ids. */
import { elements, isQuant, type Source, UNUSED, uniform } from '@opdiff/harness/spec';
import { MATRIX_FAMILIES, type MatrixFamily, UNIT_WEIGHTS } from './matrix-families.ts';
import { inEveryLayout, type ProductParams } from './product-layout.ts';

type Params = ProductParams & Readonly<Record<'tokens' | 'picks' | 'experts', number> & { negative_indices: boolean }>;

interface IdFamily extends Omit<MatrixFamily, 'draw'> {
  draw(params: Params): Record<'w' | 'x' | 'ids', Source>;
}

/** A token's picks differ, as far as there are experts enough. */
function withDistinctIds(family: MatrixFamily): IdFamily {
  return {
    ...family,
    draw({ picks, experts, ...params }) {
      const ids = elements((slot, stream) => {
        const first = stream.integer(Math.floor(slot / picks), 0, experts - 1);
        return (first + (picks - 1 - (slot % picks))) % experts;
      });
      return { ...family.draw(params), ids };
    },
  };
}

/** Every third slot is empty. With three experts or more, the first and the last are never picked and hold poison. */
function drawEmptySlots({ experts, rows, cols, w_type, negative_indices }: Params): Record<'w' | 'x' | 'ids', Source> {
  const spare = experts > 2 ? 1 : 0;
  const isPicked = (expert: number): boolean => expert >= spare && expert < experts - spare;
  const poisoned = elements((i, stream) =>
    isPicked(Math.floor(i / (rows * cols))) ? stream.uniform(i, -1, 1) : UNUSED,
  );
  return {
    w: isQuant(w_type) ? UNIT_WEIGHTS : poisoned,
    x: uniform(-1, 1),
    ids: elements((slot, stream) =>
      negative_indices && slot % 3 === 1 ? -1 : stream.integer(slot, spare, experts - 1 - spare),
    ),
  };
}

export const EXPERT_FAMILIES = inEveryLayout<Params, IdFamily>({
  ...Object.fromEntries(Object.entries(MATRIX_FAMILIES).map(([name, family]) => [name, withDistinctIds(family)])),
  repeated_ids: {
    about: 'every slot but the last picks expert 0',
    independent: true,
    draw: ({ tokens, picks, experts }) => ({
      w: UNIT_WEIGHTS,
      x: uniform(-1, 1),
      ids: elements((slot) => (slot === tokens * picks - 1 ? experts - 1 : 0)),
    }),
  },
  empty_slots: {
    about: 'ids of −1 if the kernel takes them, and poison in experts that nobody picks',
    independent: true,
    draw: drawEmptySlots,
  },
});
