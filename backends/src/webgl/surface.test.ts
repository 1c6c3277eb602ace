import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rectanglesOf } from './surface.ts';

test('a run is part of a row, the whole rows of each layer, and part of a row', () => {
  expect(rectanglesOf({ shift: 2, layerRows: 3 }, 2, 21)).toEqual([
    { layer: 0, x: 2, y: 0, width: 2, height: 1 },
    { layer: 0, x: 0, y: 1, width: 4, height: 2 },
    { layer: 1, x: 0, y: 0, width: 4, height: 2 },
    { layer: 1, x: 0, y: 2, width: 3, height: 1 },
  ]);
});

test('the rectangles hold exactly the texels asked for, in order, each within its layer', () => {
  const surfaces = fc.record({ shift: fc.nat(4), layerRows: fc.integer({ min: 1, max: 5 }) });
  const property = fc.property(surfaces, fc.nat(100), fc.nat(200), (surface, first, count) => {
    const rowLength = 2 ** surface.shift;
    const texels = rectanglesOf(surface, first, count).flatMap(({ layer, x, y, width, height }) => {
      expect(x + width).toBeLessThanOrEqual(rowLength);
      expect(y + height).toBeLessThanOrEqual(surface.layerRows);
      const start = (layer * surface.layerRows + y) * rowLength + x;
      return Array.from({ length: width * height }, (_, i) => start + Math.floor(i / width) * rowLength + (i % width));
    });
    expect(texels).toEqual(Array.from({ length: count }, (_, i) => first + i));
  });
  fc.assert(property, { seed: 1 });
});
