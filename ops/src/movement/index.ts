import { Cast } from './cast.ts';
import { IndexList } from './index-list.ts';
import { KvCacheAppendHeadMajor } from './kv-cache-append-head-major.ts';
import { KvCacheAppendTokenMajor } from './kv-cache-append-token-major.ts';
import { PagedKvWrite } from './paged-kv-write.ts';
import { PositionMap } from './position-map.ts';
import { ScatterRows } from './scatter-rows.ts';
import { StridedCopy } from './strided-copy.ts';

export const movementOps = {
  kv_cache_append_head_major: new KvCacheAppendHeadMajor(),
  kv_cache_append_token_major: new KvCacheAppendTokenMajor(),
  paged_kv_write: new PagedKvWrite(),
  cast: new Cast(),
  strided_copy: new StridedCopy(),
  scatter_rows: new ScatterRows(),
  position_map: new PositionMap(),
  index_list: new IndexList(),
};
