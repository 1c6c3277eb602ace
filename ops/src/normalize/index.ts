export const normalizeOps = {};
