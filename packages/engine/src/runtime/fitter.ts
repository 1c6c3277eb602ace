import type { Device } from '@opdiff/harness/device';
import { Fitter } from '@opdiff/harness/program/fit';
import { MOVERS } from '@opdiff/ops/blocks/movers';

/** Fits graphs to a device, bridging its conventions with the built-in copy and cast. */
export function fitterFor(device: Device): Fitter {
  return new Fitter(device, MOVERS);
}
