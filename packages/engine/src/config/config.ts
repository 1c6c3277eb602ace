/** What a model computes, as plain data, whichever format described it. */

/** Slows the pairs with few turns in the original context by `factor`, keeps the fast ones, and blends between. */
export interface RampedScaling {
  readonly kind: 'yarn' | 'yarn_untruncated' | 'llama3';
  readonly factor: number;
  readonly originalContext: number;
  readonly fastTurns: number;
  readonly slowTurns: number;
}

export type RopeScaling = RampedScaling | { readonly kind: 'linear'; readonly factor: number };

export interface RopeConfig {
  /** How many of a head's channels turn. */
  readonly dims: number;
  readonly theta: number;
  readonly scaling?: RopeScaling;
  /** Multiplies cos and sin. Default: 1. */
  readonly gain?: number;
  /** A tensor holds a divisor for each frequency. That is how GGUF has Llama 3's scaling. */
  readonly storedDivisors?: boolean;
  /** The pairs that do not turn, if there are any. */
  readonly stillPairs?: readonly number[];
}

export interface AttentionMixer {
  readonly kind: 'attention';
  readonly heads: number;
  readonly kvHeads: number;
  readonly headDim: number;
  readonly rope: RopeConfig;
  /** Each head's query is followed by a gate for its output. */
  readonly gated: boolean;
  /** Each head's query and key is normed before it turns. */
  readonly normed: boolean;
  readonly qkvBias: boolean;
  readonly outputBias: boolean;
  /** GGUF reorders the rows of Llama's queries and keys, so that neighbours turn together. */
  readonly pairing: 'half' | 'interleaved';
}

export interface ConvMixer {
  readonly kind: 'conv';
  readonly width: number;
  readonly bias: boolean;
}

export interface DeltaMixer {
  readonly kind: 'delta';
  readonly keyHeads: number;
  readonly valueHeads: number;
  readonly keyDim: number;
  readonly valueDim: number;
  readonly convWidth: number;
  /** GGUF stores the decay rate negated and the value heads tiled. Its L2 norms use the model's eps, not 1e-6. */
  readonly dialect: 'huggingface' | 'gguf';
}

export type Mixer = AttentionMixer | ConvMixer | DeltaMixer;

export interface DenseFfn {
  readonly kind: 'dense';
  readonly width: number;
  readonly bias: boolean;
}

export interface ExpertsFfn {
  readonly kind: 'experts';
  readonly count: number;
  readonly picks: number;
  readonly width: number;
  readonly scoring: 'softmax' | 'sigmoid';
  /** A bias is added to the scores, for choosing only. */
  readonly bias: boolean;
  /** The chosen scores are divided by their sum, plus `eps` if there is one. */
  readonly renormalize: boolean;
  readonly eps?: number;
  readonly scale: number;
  /** Of the expert that all tokens pass through, if there is one. */
  readonly sharedWidth?: number;
}

export type FeedForward = DenseFfn | ExpertsFfn;

interface CommonConfig {
  readonly vocab: number;
  readonly hidden: number;
  readonly eps: number;
  /** Norms scale by this plus their weight. */
  readonly normOffset: number;
  /** The output matrix is the embedding. */
  readonly tied: boolean;
  /** The most positions that it is made for, where the checkpoint says. */
  readonly context?: number;
}

export interface DecoderConfig extends CommonConfig {
  /** A mixture of experts has the family of its dense relative. */
  readonly family: 'lfm2' | 'llama' | 'qwen2' | 'qwen3' | 'qwen3_5';
  readonly layers: readonly Mixer[];
  /** For each layer. */
  readonly ffn: readonly FeedForward[];
}

export interface DeepseekLayer {
  readonly kind: 'sliding' | 'sparse' | 'heavy';
  /** Positions for each compressed entry. Sliding layers have none. */
  readonly rate: number;
  readonly rope: RopeConfig;
  readonly hashed: boolean;
}

export interface DeepseekConfig extends CommonConfig {
  readonly family: 'deepseek_v4';
  readonly layers: readonly DeepseekLayer[];
  readonly heads: number;
  readonly headDim: number;
  readonly queryRank: number;
  readonly outputGroups: number;
  readonly outputRank: number;
  readonly window: number;
  readonly indexer: { readonly heads: number; readonly headDim: number; readonly picks: number };
  readonly experts: {
    readonly count: number;
    readonly picks: number;
    readonly width: number;
    readonly scale: number;
    readonly limit: number;
  };
  readonly hyper: { readonly streams: number; readonly iterations: number; readonly eps: number };
}

export type ModelConfig = DecoderConfig | DeepseekConfig;
