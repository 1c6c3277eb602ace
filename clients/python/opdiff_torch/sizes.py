"""Finds out, by tracing, which sizes a reference takes."""

from __future__ import annotations

import itertools
from typing import Callable, Iterator, Mapping, Sequence

from .inputs import Sizes

# Unlike each other and past no tile, so that swapped axes show. The inner ones are those along which elements lie.
INNER_SIZES = (65, 33, 17, 19, 23, 29, 31, 37)
OUTER_SIZES = (3, 5, 7, 9, 6, 4, 11, 2)
# Where those fail, one of these is tried for all axes at once.
EVEN_SIZES = (4, 12, 8, 16, 32, 64, 96, 128, 256)
# A size is a multiple of a step if it may be both of a pair times that step. They are not small, since the halves
# of 3 elements broadcast, and so seem to work.
PRIME_PAIRS = ((29, 31), (769, 773), (5, 7))
POWERS_OF_TWO = tuple(2**power for power in range(14))
MAX_TRIES = 2000


class SizeSearch:
    """`fixed` gives the sizes of the reference's weights and constants, one of which an axis may have to be."""

    def __init__(
        self,
        works: Callable[[Sizes], bool],
        is_inner: Mapping[str, bool],
        listed: Mapping[str, Sequence[int]],
        fixed: Callable[[], Sequence[int]],
    ) -> None:
        self.works = works
        self.listed = dict(listed)
        self.fixed = fixed
        inner, outer = itertools.cycle(INNER_SIZES), itertools.cycle(OUTER_SIZES)
        wanted = {axis: next(inner if is_inner[axis] else outer) for axis in is_inner}
        self.wanted = {axis: min(listed.get(axis, [size])) for axis, size in wanted.items()}

    def find_start(self) -> Sizes | None:
        free = [axis for axis in self.wanted if axis not in self.listed]
        lists = [dict(zip(self.listed, each)) for each in itertools.product(*map(sorted, self.listed.values()))]
        evenly = (dict.fromkeys(free, size) for size in EVEN_SIZES)

        def tries() -> Iterator[Sizes]:
            yield self.wanted
            yield from evenly
            for each in itertools.product([EVEN_SIZES[0], *self.fixed()], repeat=len(free)):
                yield dict(zip(free, each))

        starts = ({**sizes, **listed} for sizes in tries() for listed in lists)
        return next(filter(self.works, itertools.islice(starts, MAX_TRIES)), None)

    def describe(self, start: Sizes) -> dict[str, dict[str, object]]:
        """For each axis its default and its limits."""
        for axis, size in start.items():
            # One element may broadcast against a weight of any size.
            others = {size - 1, size + 1, size // 2, 2 * size} - {0, 1}
            if size in self.fixed() and not any(self.works({**start, axis: other}) for other in others):
                self.listed.setdefault(axis, [size])
        free = [axis for axis in start if axis not in self.listed]
        # With the others at their least, a size need not be a multiple of theirs.
        least = self.moved(start, [(axis, size) for _ in range(2) for size in (2, 1) for axis in free], min)
        multiples = {axis: self.multiple_of(axis, start[axis], least) for axis in free}
        rounded = [(axis, -(-self.wanted[axis] // step) * step) for axis, step in multiples.items() if step]
        default = self.moved(start, rounded, lambda _, size: size)
        limits: dict[str, dict[str, object]] = {axis: {"values": sorted(each)} for axis, each in self.listed.items()}
        for axis, step in multiples.items():
            limits[axis] = self.limits_of(axis, step, least)
        return {axis: {"default": default[axis], **limits[axis]} for axis in start}

    def moved(self, sizes: Sizes, changes: Sequence[tuple[str, int]], pick: Callable[[int, int], int]) -> Sizes:
        for axis, size in changes:
            changed = {**sizes, axis: pick(sizes[axis], size)}
            sizes = changed if changed != sizes and self.works(changed) else sizes
        return sizes

    def multiple_of(self, axis: str, size: int, sizes: Sizes) -> int | None:
        steps = [step for step in range(1, size + 1) if size % step == 0]
        for pair, step in itertools.product(PRIME_PAIRS, steps):
            if all(self.works({**sizes, axis: prime * step}) for prime in pair):
                return step
        return None

    def limits_of(self, axis: str, step: int | None, sizes: Sizes) -> dict[str, object]:
        """An axis may end where a table does, such as that of the positions. Without a step, others may tie it."""

        def takes(size: int) -> bool:
            return self.works({**sizes, axis: size})

        if step is None and takes(64) and takes(128) and not takes(96):
            return {"values": list(filter(takes, POWERS_OF_TWO))}
        step = step or 1
        ends = (size for size in self.fixed() if size > 2 * step and size % step == 0)
        most = next((size for size in ends if takes(size) and not takes(size + step)), None)
        return {"multiple": step, **({"most": most} if most else {})}
