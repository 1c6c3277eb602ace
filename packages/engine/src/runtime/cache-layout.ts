import { CONVENTIONS } from '@opdiff/harness/conventions';
import { acceptedValues, type DeviceInfo, FILLED_KERNEL, type KernelInfo } from '@opdiff/harness/device';
import type { CacheLayout, CacheShape } from '../model-net.ts';

const USUAL_BLOCK_SIZE = 16;

/** 0 without such a kernel, 1 with a filled one, 2 with one of the backend's own. */
function merit(kernels: readonly KernelInfo[]): number {
  return Math.max(0, ...kernels.map(({ name }) => (name === FILLED_KERNEL ? 1 : 2)));
}

/** The cache that the backend's paged kernel takes, if it has one. */
export function pagedShapeFor({ kernels }: DeviceInfo): CacheShape | undefined {
  const paged = kernels.find(({ op }) => op === 'paged_attention_block');
  return paged && { cacheLayout: 'token_major', blockSize: Number(paged.params?.block_size?.[0] ?? USUAL_BLOCK_SIZE) };
}

/** The layout that puts most of the backend's own kernels to use. */
export function cacheShapeFor(info: DeviceInfo): CacheShape {
  const { kernels } = info;
  const score = (layout: CacheLayout): number => {
    const appends = kernels.filter(({ op }) => op === `kv_cache_append_${layout}`);
    const reads = kernels.filter(
      (kernel) =>
        kernel.op === 'attention' && acceptedValues(kernel, 'cache_layout', CONVENTIONS.cache_layout).includes(layout),
    );
    return merit(appends) * merit(reads);
  };
  const paged = pagedShapeFor(info);
  if (paged && score('token_major') >= score('head_major')) return paged;
  return { cacheLayout: score('token_major') > score('head_major') ? 'token_major' : 'head_major' };
}
