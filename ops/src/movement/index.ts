export const movementOps = {};
