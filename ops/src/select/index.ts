export const selectOps = {};
