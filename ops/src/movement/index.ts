import { CAST } from './cast.ts';
import { INDEX_LIST } from './index-list.ts';
import { KV_CACHE_APPEND_HEAD_MAJOR, KV_CACHE_APPEND_TOKEN_MAJOR } from './kv-cache-append.ts';
import { PAGED_KV_WRITE } from './paged-kv-write.ts';
import { POSITION_MAP } from './position-map.ts';
import { QUANTIZE } from './quantize.ts';
import { SCATTER_ROWS } from './scatter-rows.ts';
import { STRIDED_COPY } from './strided-copy.ts';

export const MOVEMENT_OPS = [
  KV_CACHE_APPEND_HEAD_MAJOR,
  KV_CACHE_APPEND_TOKEN_MAJOR,
  PAGED_KV_WRITE,
  CAST,
  QUANTIZE,
  STRIDED_COPY,
  SCATTER_ROWS,
  POSITION_MAP,
  INDEX_LIST,
];
