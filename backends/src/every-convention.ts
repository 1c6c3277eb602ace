/** What the built-in backends accept. `ties: 'any'` is left out, since it only asks less of a kernel. */
export const EVERY_CONVENTION = { acceptsAll: true, accepts: { ties: ['lowest', 'highest'] } } as const;
