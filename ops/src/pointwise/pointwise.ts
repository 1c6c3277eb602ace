/** What the ops over a flat list of elements share. */

import { type EdgeCase, elements, size } from '@opdiff/harness/spec';
import { each } from '../each.ts';

export const COUNT = size('elements', { default: 257, drawUpTo: 4100, typical: [2048, 3072, 3584] });

/** e^x overflows f16 past 11.1 and f32 past 88.8; a tanh takes e^2x, and so overflows past 44.4. */
const EXTREMES = [89, -89, 1000, -1000, 0, 11, -11, 12, -12, 44, -44, 45, -45];

/** Values at which an exponential overflows, each in turn. */
export const extremeAt = (index: number): number => EXTREMES[index % EXTREMES.length];
export const extremes = elements(extremeAt);

export const COUNT_CASES: EdgeCase<{ count: number }>[] = [
  ...each({ why: 'around a tile', count: [1, 3, 4, 5, 31, 33, 63, 64, 65, 255, 256, 1023, 1024, 1040] }),
  { why: 'one token of a real width', count: 3584 },
  { why: 'more than 8,192 texels', count: 8200 },
  { why: 'more than 65,535 elements', count: 65_537 },
  { why: 'more than 65,535 workgroups of 64', level: 'full', count: 65_536 * 64 + 3 },
];
