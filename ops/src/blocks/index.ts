export const blockOps = {};
