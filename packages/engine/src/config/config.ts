/** What a model computes, as plain data, whichever format described it. */

export interface Yarn {
  readonly factor: number;
  readonly originalContext: number;
  readonly betaFast: number;
  readonly betaSlow: number;
}

export interface RopeConfig {
  /** How many of a head's channels turn. */
  readonly dims: number;
  readonly theta: number;
  readonly yarn?: Yarn;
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
  readonly family: 'lfm2' | 'qwen3' | 'qwen3_5';
  readonly ffn: number;
  readonly layers: readonly Mixer[];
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
