/** The content of a config.json. */
export type ConfigJson = Readonly<Record<string, unknown>>;

/** `block` is the number of elements that a matrix row must be a multiple of. */
export type Preset = (block: number) => ConfigJson;

/** A large epsilon and a small rope base, so that a mistake in either shows within a few tokens. */
export const TINY = { vocab_size: 131, max_position_embeddings: 4096 };
export const TINY_EPS = 0.001;
export const TINY_ROPE = { rope_type: 'default', rope_theta: 1000 };
