// Generated from the specs by `npm run docs`.

crate::op! {
    /// ```text
    /// y[r] = Σ_c w[r, c] · x[c], plus bias[r] under has_bias
    /// ```
    matvec {
        operands {
            w: Input<'a> = "read, w_type `[rows, cols]`",
            x: Input<'a> = "read, act_type `[cols]`",
            bias: Option<Input<'a>> = "read, act_type",
            w_scale: Option<Input<'a>> = "read, f32",
            w_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            w_scale_e4m3: Option<Input<'a, Fp8E4m3>> = "read, fp8_e4m3",
            w_zero: Option<Input<'a, u8>> = "read, uint4",
            w_scale_act: Option<Input<'a>> = "read, act_type",
            y: Output<'a> = "write, act_type `[rows]`",
        }
        params {
            rows: usize = "rows of the weight matrix",
            cols: usize = "columns of the weight matrix",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix, which says what scale operands come with it",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            has_bias: bool = "the operand bias is added to the product",
            w_transposed: bool = "each matrix of w is stored as \\[cols, rows\\]; for float types only",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t, r] = Σ_c w[r, c] · x[t, c], plus bias[r] under has_bias
    /// ```
    matmul {
        operands {
            w: Input<'a> = "read, w_type `[rows, cols]`",
            x: Input<'a> = "read, act_type `[tokens, cols]`",
            bias: Option<Input<'a>> = "read, act_type",
            w_scale: Option<Input<'a>> = "read, f32",
            w_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            w_scale_e4m3: Option<Input<'a, Fp8E4m3>> = "read, fp8_e4m3",
            w_zero: Option<Input<'a, u8>> = "read, uint4",
            w_scale_act: Option<Input<'a>> = "read, act_type",
            y: Output<'a> = "write, act_type `[tokens, rows]`",
        }
        params {
            tokens: usize = "tokens",
            rows: usize = "rows of the weight matrix",
            cols: usize = "columns of the weight matrix",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix, which says what scale operands come with it",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            has_bias: bool = "the operand bias is added to the product",
            w_transposed: bool = "each matrix of w is stored as \\[cols, rows\\]; for float types only",
            x_transposed: bool = "x is stored with tokens as its last axis: \\[..., cols, tokens\\]",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t, r] = Σ_c fp8(w[r, c]) · sw[r, c] · fp8(x[t, c]) · sx[t, c], where sw and sx are the scales of the tiles that hold those elements. They are in w_scale and x_scale, or for a type that ends in _ue8m0 in w_scale_ue8m0 and x_scale_ue8m0. Tiles at the edges may be partial. Under has_bias, bias[r] is added last, and is not scaled
    /// ```
    scaled_matmul {
        operands {
            w: Input<'a> = "read, w_type `[rows, cols]`",
            x: Input<'a> = "read, x_type `[tokens, cols]`",
            bias: Option<Input<'a>> = "read, act_type",
            w_scale: Option<Input<'a>> = "read, f32 `[⌈rows / 128⌉, ⌈cols / 128⌉]`",
            w_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            x_scale: Option<Input<'a>> = "read, f32 `[tokens, ⌈cols / 128⌉]`",
            x_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            y: Output<'a> = "write, act_type `[tokens, rows]`",
        }
        params {
            tokens: usize = "tokens",
            rows: usize = "rows of the weight matrix",
            cols: usize = "columns of the weight matrix",
        }
        conventions {
            w_type: Dtype = "the codes of w, and what shares a scale: 128 × 128, a row or all",
            act_type: Dtype = "the format of activations and float outputs",
            x_type: Dtype = "the codes of x, and what shares a scale: 128 columns of a token, a token or all",
            strided: bool = "rows are padded; context.strides gives the strides",
            has_bias: bool = "the operand bias is added to the product",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t, g, r] = Σ_c w[m, r, c] · x[t, x_broadcast ? 0 : g, c], plus bias[g, r] under has_bias; m is g, or under w_broadcast ⌊g / (groups / matrices)⌋. Under x_transposed, x is [groups, cols, tokens] with or without group_major
    /// ```
    grouped_matmul {
        operands {
            w: Input<'a> = "read, w_type `[groups, rows, cols]`",
            x: Input<'a> = "read, act_type `[tokens, groups, cols]`",
            bias: Option<Input<'a>> = "read, act_type",
            w_scale: Option<Input<'a>> = "read, f32",
            w_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            w_scale_e4m3: Option<Input<'a, Fp8E4m3>> = "read, fp8_e4m3",
            w_zero: Option<Input<'a, u8>> = "read, uint4",
            w_scale_act: Option<Input<'a>> = "read, act_type",
            y: Output<'a> = "write, act_type `[tokens, groups, rows]`",
        }
        params {
            tokens: usize = "tokens",
            groups: usize = "groups, each with a product of its own",
            rows: usize = "rows of the weight matrix",
            cols: usize = "columns of the weight matrix",
            matrices: usize = "matrices in w; a divisor of groups",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix, which says what scale operands come with it",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            has_bias: bool = "the operand bias is added to the product",
            w_transposed: bool = "each matrix of w is stored as \\[cols, rows\\]; for float types only",
            x_transposed: bool = "x is stored with tokens as its last axis: \\[..., cols, tokens\\]",
            group_major: bool = "x and y have groups as their first axis and tokens as their second, as in torch.bmm",
            w_broadcast: bool = "w has fewer matrices than there are groups, and neighbouring groups share one",
            x_broadcast: bool = "all groups of a token have the same input: that axis of x has size 1",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t, p, r] = Σ_c w[ids[t, p], r, c] · x[t, shared_input ? 0 : p, c], plus bias[ids[t, p], r] under has_bias; an id of −1 gives zeros, with no bias
    /// ```
    expert_matmul {
        operands {
            w: Input<'a> = "read, w_type `[experts, rows, cols]`",
            x: Input<'a> = "read, act_type `[tokens, picks, cols]`",
            ids: Input<'a, i32> = "read, i32 `[tokens, picks]`",
            bias: Option<Input<'a>> = "read, act_type",
            w_scale: Option<Input<'a>> = "read, f32",
            w_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            w_scale_e4m3: Option<Input<'a, Fp8E4m3>> = "read, fp8_e4m3",
            w_zero: Option<Input<'a, u8>> = "read, uint4",
            w_scale_act: Option<Input<'a>> = "read, act_type",
            y: Output<'a> = "write, act_type `[tokens, picks, rows]`",
        }
        params {
            tokens: usize = "tokens",
            picks: usize = "experts that each token is sent to",
            experts: usize = "experts",
            rows: usize = "rows of the weight matrix",
            cols: usize = "columns of the weight matrix",
            shared_input: bool = "all picks of a token multiply the same input",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix, which says what scale operands come with it",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            has_bias: bool = "the operand bias is added to the product",
            w_transposed: bool = "each matrix of w is stored as \\[cols, rows\\]; for float types only",
            x_transposed: bool = "x is stored with tokens as its last axis: \\[..., cols, tokens\\]",
            negative_indices: bool = "an index that the kernel reads may be −1, which stands for none",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t] = w[ids[t]]
    /// ```
    embedding {
        operands {
            w: Input<'a> = "read, w_type `[rows, cols]`",
            w_scale: Option<Input<'a>> = "read, f32",
            w_scale_ue8m0: Option<Input<'a, Ue8m0>> = "read, ue8m0",
            w_scale_e4m3: Option<Input<'a, Fp8E4m3>> = "read, fp8_e4m3",
            w_zero: Option<Input<'a, u8>> = "read, uint4",
            w_scale_act: Option<Input<'a>> = "read, act_type",
            ids: Input<'a, i32> = "read, i32 `[tokens]`",
            y: Output<'a> = "write, act_type `[tokens, cols]`",
        }
        params {
            tokens: usize = "tokens",
            rows: usize = "rows of the weight matrix",
            cols: usize = "columns of the weight matrix",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix, which says what scale operands come with it",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t] = Σ_k weights[t, k] · x[t, k]
    /// ```
    weighted_sum {
        operands {
            x: Input<'a> = "read, act_type `[tokens, terms, cols]`",
            weights: Input<'a> = "read, f32 `[tokens, terms]`",
            y: Output<'a> = "write, act_type `[tokens, cols]`",
        }
        params {
            tokens: usize = "tokens",
            terms: usize = "vectors to add up for each token",
            cols: usize = "elements of each vector",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[t, j] = post[t, j] · branch[t] + Σ_i mix[t, i, j] · x[t, i]
    /// ```
    hyper_mix {
        operands {
            x: Input<'a> = "read, act_type `[tokens, streams, cols]`",
            branch: Input<'a> = "read, act_type `[tokens, cols]`",
            post: Input<'a> = "read, f32 `[tokens, streams]`",
            mix: Input<'a> = "read, f32 `[tokens, from, to]`",
            y: Output<'a> = "write, act_type `[tokens, streams, cols]`",
        }
        params {
            tokens: usize = "tokens",
            streams: usize = "residual streams",
            cols: usize = "elements of each stream",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// with z = the rows of state, then of x: y[t, c] = Σ_k weight[c, k] · z[t + k, c]; state = the last width − 1 rows of z. With batched, each sequence s runs alone on state[state_slots[s]], and no two name one slot. Where has_state[s] is 0 it starts from zeros, whatever the slot holds. A slot that is not named, or whose sequence is empty, keeps its bits
    /// ```
    short_conv {
        operands {
            x: Input<'a> = "read, act_type `[tokens, channels]`",
            weight: Input<'a> = "read, f32 `[channels, width]`",
            state: Output<'a> = "update, act_type `[past, channels]`",
            seq_starts: Option<Input<'a, i32>> = "read, i32",
            state_slots: Option<Input<'a, i32>> = "read, i32",
            has_state: Option<Input<'a, i32>> = "read, i32",
            y: Output<'a> = "write, act_type `[tokens, channels]`",
        }
        params {
            tokens: usize = "tokens",
            channels: usize = "channels, each with a filter of its own",
            width: usize = "taps of the filter",
            seqs: usize = "sequences",
            split: Split = "how the case fills seq_starts; a kernel has no use for it",
            slots: usize = "states in the pool; at least seqs",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            batched: bool = "the tokens are of several sequences: sequence s has those from seq_starts\\[s\\] up to seq_starts\\[s + 1\\], maybe none. Tokens from seq_starts\\[seqs\\] on are padding: they change no cache or state, and their outputs may hold anything",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Split { Ragged "ragged", Decodes "decodes", DecodesFirst "decodes_first", Empties "empties", Drawn "drawn" }
    }
}

crate::op! {
    /// ```text
    /// pair i turns by φ = positions[t] · inv_freq[i], negated if inverse: (a, b) → gain · (a cos φ − b sin φ, a sin φ + b cos φ); the other elements are copied. Scaled frequencies are inv_freq[i] = f · (1 − r + r / factor), with a ramp r clamped to [0, 1]. linear: r = 1. llama3: r = (high_freq_factor − original_context · f / 2π) / (high_freq_factor − low_freq_factor). yarn: r = (i − low) / max(high − low, 0.001), where low = max(⌊c(beta_fast)⌋, 0), high = min(⌈c(beta_slow)⌉, rotary_dim − 1) and c(β) = rotary_dim · ln(original_context / 2πβ) / (2 ln theta); and the kernel multiplies gain by 1 + 0.1 · ln factor. yarn_untruncated: the same without ⌊⌋ and ⌈⌉. With three axes, positions is [3, tokens]: time, height, width. sections: the last width_pairs pairs take the width, and the height_pairs before them the height. interleaved: pair i takes the height if i mod 3 = 1 and i < 3 · height_pairs, and the width if i mod 3 = 2 and i < 3 · width_pairs. All other pairs take the time
    /// ```
    rope {
        operands {
            x: Input<'a> = "read, act_type `[tokens, heads, head_dim]`",
            positions: Input<'a, i32> = "read, i32 `[tokens]`",
            inv_freq: Input<'a> = "read, f32 `[pairs]`",
            y: Output<'a> = "write, act_type `[tokens, heads, head_dim]`",
        }
        params {
            tokens: usize = "tokens",
            heads: usize = "heads",
            head_dim: usize = "elements of a head",
            rotary_dim: usize = "elements of a head that turn",
            pairing: Pairing = "pair i is (i, i + rotary_dim/2) or (2i, 2i + 1)",
            placement: Placement = "whether the first or the last elements of a head turn",
            inverse: bool = "turn the other way",
            gain: f32 = "multiplies the elements that turn",
            theta: f32 = "the base of the frequencies",
            factor: f32 = "what the slow frequencies are divided by",
            original_context: f32 = "the context before scaling",
            beta_fast: f32 = "pairs with more turns than this in the original context stay",
            beta_slow: f32 = "pairs with fewer turns than this are divided by factor",
            low_freq_factor: f32 = "pairs with fewer turns than this are divided by factor",
            high_freq_factor: f32 = "pairs with more turns than this stay",
            height_pairs: usize = "pairs that turn by the height: a config's mrope_section\\[1\\]",
            width_pairs: usize = "pairs that turn by the width: mrope_section\\[2\\]",
        }
        conventions {
            frequencies: Frequencies = "inv_freq is any table; or a kernel may compute it, as f = theta^(−2i / rotary_dim) or scaled from that",
            position_axes: PositionAxes = "a token has one position; or one each for time, height and width, which the pairs take in sections or in turn",
            position_order: PositionOrder = "positions come in any order, or each follows the last along its axis",
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Pairing { Half "half", Interleaved "interleaved" }
        enum Placement { Head "head", Tail "tail" }
        #[non_exhaustive] enum Frequencies { Table "table", Theta "theta", Linear "linear", Yarn "yarn", YarnUntruncated "yarn_untruncated", Llama3 "llama3" }
        #[non_exhaustive] enum PositionAxes { One "one", Sections "sections", Interleaved "interleaved" }
        #[non_exhaustive] enum PositionOrder { Any "any", Consecutive "consecutive" }
    }
}

crate::op! {
    /// ```text
    /// y[t, h] = Σ softmax(score[t, h, s], sinks[h]) · v[s] over the positions s ≤ cache_len + t, or the last `window` of them, in kv head ⌊h / (heads / kv_heads)⌋
    /// score[t, h, s] = cap(scale · q[t, h]·k[s]) + mask[t, s], where cap(x) = softcap · tanh(x / softcap) if has_softcap, and else x
    /// lse[t, h] = ln Σ exp(score), with any sink as one more term. A sink is neither capped nor masked
    /// A query that sees nothing has y = 0, and without a sink lse = −∞
    /// ```
    attention {
        operands {
            q: Input<'a> = "read, act_type `[tokens, heads, head_dim]`",
            cache_k: Input<'a> = "read, cache_type `[kv_heads, capacity, head_dim]`",
            cache_v: Input<'a> = "read, cache_type `[kv_heads, capacity, head_dim]`",
            sinks: Option<Input<'a>> = "read, f32",
            k_scale: Option<Input<'a>> = "read, f32",
            v_scale: Option<Input<'a>> = "read, f32",
            mask: Option<Input<'a>> = "read, f32",
            y: Output<'a> = "write, act_type `[tokens, heads, head_dim]`",
            lse: Option<Output<'a>> = "write, f32",
        }
        params {
            tokens: usize = "queries",
            heads: usize = "query heads",
            kv_heads: usize = "heads of the cache",
            head_dim: usize = "elements of a head",
            capacity: usize = "positions that the cache has room for",
            cache_len: usize = "positions before the first query",
            scale: f32 = "multiplies q·k",
            window: usize = "positions that a query sees, itself included; 0 for all",
            softcap: f32 = "what no score exceeds",
            value_dim: usize = "elements of a value",
            has_sinks: bool = "each head has one more score, with no value",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            cache_type: Dtype = "the format of the cache. q8_0 and q4_0 are blocks along a head; an FP8 code stands for itself times k_scale or v_scale",
            causal: bool = "a query sees no later position. If false, every query sees every key, and window is 0",
            has_softcap: bool = "a scaled score s becomes softcap · tanh(s / softcap)",
            has_mask: bool = "mask\\[t, s\\] is added to the score of position s, after the cap; −∞ hides it",
            has_value_dim: bool = "values and outputs have a width of their own",
            has_lse: bool = "lse is a second output",
            cache_layout: CacheLayout = "which of kv_heads and capacity is the outer axis",
            strided: bool = "rows are padded; context.strides gives the strides",
            ring: bool = "position s lies in row s mod capacity. The cache holds all that the queries see, and older rows that they must not",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum CacheLayout { HeadMajor "head_major", TokenMajor "token_major" }
    }
}

crate::op! {
    /// ```text
    /// y[t, h] = Σ softmax(scale · q[t, h]·kv[j], sinks[h]) · kv[j] over the rows j that indices[t] lists; −1 is an empty slot, and an empty list gives zeros
    /// ```
    sparse_attention {
        operands {
            q: Input<'a> = "read, act_type `[tokens, heads, head_dim]`",
            kv: Input<'a> = "read, cache_type `[capacity, head_dim]`",
            indices: Input<'a, i32> = "read, i32 `[tokens, picks]`",
            sinks: Input<'a> = "read, f32 `[heads]`",
            y: Output<'a> = "write, act_type `[tokens, heads, head_dim]`",
        }
        params {
            tokens: usize = "queries",
            heads: usize = "query heads, which all read the same rows",
            head_dim: usize = "elements of a head",
            capacity: usize = "cached rows",
            picks: usize = "slots in a query's list",
            scale: f32 = "multiplies q·k",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            cache_type: Dtype = "the format of the cache",
            strided: bool = "rows are padded; context.strides gives the strides",
            negative_indices: bool = "an index that the kernel reads may be −1, which stands for none",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// as attention with no sinks, where position s lives at [block_table[⌊s / block_size⌋], s % block_size]
    /// score[t, h, s] = cap(scale · q[t, h]·k[s]) + mask[t, s], where cap(x) = softcap · tanh(x / softcap) if has_softcap, and else x
    /// lse[t, h] = ln Σ exp(score), with any sink as one more term. A sink is neither capped nor masked
    /// A query that sees nothing has y = 0, and without a sink lse = −∞
    /// If batched, sequence i has the row block_table[i], and cache_lens[i] ≤ cache_len positions before its first token. A column of the mask is a position in the sequence of its token
    /// ```
    paged_attention {
        operands {
            q: Input<'a> = "read, act_type `[tokens, heads, head_dim]`",
            cache_k: Input<'a> = "read, cache_type `[blocks, block_size, kv_heads, head_dim]`",
            cache_v: Input<'a> = "read, cache_type `[blocks, block_size, kv_heads, head_dim]`",
            block_table: Input<'a, i32> = "read, i32 `[table_len]`",
            seq_starts: Option<Input<'a, i32>> = "read, i32",
            cache_lens: Option<Input<'a, i32>> = "read, i32",
            k_scale: Option<Input<'a>> = "read, f32",
            v_scale: Option<Input<'a>> = "read, f32",
            mask: Option<Input<'a>> = "read, f32",
            y: Output<'a> = "write, act_type `[tokens, heads, head_dim]`",
            lse: Option<Output<'a>> = "write, f32",
        }
        params {
            tokens: usize = "queries",
            heads: usize = "query heads",
            kv_heads: usize = "heads of the cache",
            head_dim: usize = "elements of a head",
            block_size: usize = "positions in a block",
            blocks: usize = "blocks in the pool",
            table_len: usize = "entries of the block table",
            cache_len: usize = "positions before the first query",
            scale: f32 = "multiplies q·k",
            window: usize = "positions that a query sees, itself included; 0 for all",
            softcap: f32 = "what no score exceeds",
            value_dim: usize = "elements of a value",
            seqs: usize = "sequences",
            split: Split = "how the case fills seq_starts; a kernel has no use for it",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            cache_type: Dtype = "the format of the cache. q8_0 and q4_0 are blocks along a head; an FP8 code stands for itself times k_scale or v_scale",
            causal: bool = "a query sees no later position. If false, every query sees every key, and window is 0",
            has_softcap: bool = "a scaled score s becomes softcap · tanh(s / softcap)",
            has_mask: bool = "mask\\[t, s\\] is added to the score of position s, after the cap; −∞ hides it",
            has_value_dim: bool = "values and outputs have a width of their own",
            has_lse: bool = "lse is a second output",
            strided: bool = "rows are padded; context.strides gives the strides",
            batched: bool = "the tokens are of several sequences: sequence s has those from seq_starts\\[s\\] up to seq_starts\\[s + 1\\], maybe none. Tokens from seq_starts\\[seqs\\] on are padding: they change no cache or state, and their outputs may hold anything",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Split { Ragged "ragged", Decodes "decodes", DecodesFirst "decodes_first", Empties "empties", Drawn "drawn" }
    }
}

crate::op! {
    /// ```text
    /// for each token and head: lse = ln Σ exp(part_lse[p]); y = Σ exp(part_lse[p] − lse)·part_y[p], over the parts p
    /// a part whose part_lse is −∞ is empty: it counts for nothing, whatever its part_y holds. If all are empty, y = 0 and lse = −∞
    /// with lse_base=two: log₂ and 2ˣ take the place of ln and exp
    /// ```
    merge_attention {
        operands {
            part_y: Input<'a> = "read, act_type `[parts, tokens, heads, head_dim]`",
            part_lse: Input<'a> = "read, f32 `[parts, tokens, heads]`",
            y: Output<'a> = "write, act_type `[tokens, heads, head_dim]`",
            lse: Option<Output<'a>> = "write, f32 `[tokens, heads]`",
        }
        params {
            parts: usize = "partial results, each over keys of its own",
            tokens: usize = "queries",
            heads: usize = "heads",
            head_dim: usize = "elements of a head",
        }
        conventions {
            has_lse: bool = "the merged log-sum-exp is a second output",
            lse_base: LseBase = "the base of the logarithms in part_lse and lse",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum LseBase { E "e", Two "two" }
    }
}

crate::op! {
    /// ```text
    /// y = exp(s) / Σ exp(s) along a row, where s = x·scale
    /// with has_mask=true: s = x·scale + mask. −∞ hides an element, and a row that is wholly hidden gives zeros
    /// with has_sinks=true: y = exp(s) / (exp(sinks[row]) + Σ exp(s)). A sink is not scaled
    /// ```
    softmax {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            mask: Option<Input<'a>> = "read, f32",
            sinks: Option<Input<'a>> = "read, f32",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            scale: f32 = "multiplies x, in which −∞ masks an element",
        }
        conventions {
            has_mask: bool = "a mask is added to the scaled x",
            has_sinks: bool = "each row has one more score, which only counts in the total",
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y = x · rsqrt(mean(x², cols) + eps) · (weight + weight_offset)
    /// with has_weight=false: y = x · rsqrt(mean(x², cols) + eps)
    /// ```
    rms_norm {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            weight: Option<Input<'a>> = "read, f32 `[cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            eps: f32 = "keeps the divisor above zero",
            weight_offset: f32 = "added to each weight",
            has_weight: bool = "the result is scaled by a weight for each column",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y = x / sqrt(sum(x², cols) + eps)
    /// with eps_mode=floor: y = x / max(sqrt(sum(x², cols)), eps)
    /// ```
    l2_norm {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            eps: f32 = "keeps the divisor above zero",
            eps_mode: EpsMode = "eps is added inside the root, or is the least that the root may be",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum EpsMode { Inside "inside", Floor "floor" }
    }
}

crate::op! {
    /// ```text
    /// y = x · rsqrt(mean(x², cols) + eps) · weight · silu(gate)
    /// ```
    gated_norm {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            gate: Input<'a> = "read, act_type `[rows, cols]`",
            weight: Input<'a> = "read, f32 `[cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            eps: f32 = "keeps the divisor above zero",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// sum = x + residual; y = sum · rsqrt(mean(sum², cols) + eps) · weight
    /// ```
    add_rms_norm {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            residual: Input<'a> = "read, act_type `[rows, cols]`",
            weight: Input<'a> = "read, act_type `[cols]`",
            sum: Output<'a> = "write, act_type `[rows, cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            eps: f32 = "keeps the divisor above zero",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x, and sum is residual",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// t1 = x − mean(x, cols); y = t1 · rsqrt(mean(t1², cols) + eps) · weight + bias
    /// with has_weight=false: t1 = x − mean(x, cols); y = t1 · rsqrt(mean(t1², cols) + eps) + bias
    /// with has_bias=false: t1 = x − mean(x, cols); y = t1 · rsqrt(mean(t1², cols) + eps) · weight
    /// ```
    layer_norm {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            weight: Option<Input<'a>> = "read, act_type `[cols]`",
            bias: Option<Input<'a>> = "read, act_type `[cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            eps: f32 = "keeps the divisor above zero",
        }
        conventions {
            has_weight: bool = "the result is scaled by a weight for each column",
            has_bias: bool = "a bias for each column is added last",
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y = silu(gate) · up
    /// ```
    silu_mul {
        operands {
            gate: Input<'a> = "read, act_type `[count]`",
            up: Input<'a> = "read, act_type `[count]`",
            y: Output<'a> = "write, act_type `[count]`",
        }
        params {
            count: usize = "elements",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y = silu(min(gate, limit)) · min(max(up, −limit), limit)
    /// ```
    clamped_swiglu {
        operands {
            gate: Input<'a> = "read, act_type `[count]`",
            up: Input<'a> = "read, act_type `[count]`",
            y: Output<'a> = "write, act_type `[count]`",
        }
        params {
            count: usize = "elements",
            limit: f32 = "the largest gate, and the largest size of up",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// y[r, c] = f(gate)·up, where (gate, up) = (x[r, c], x[r, cols + c])
    /// with halves=interleaved: (gate, up) = (x[r, 2c], x[r, 2c + 1])
    /// with gate_half=second: gate and up change places
    /// with curve=silu: f(x) = x·σ(x)
    /// with curve=gelu_tanh: f(x) = ½·x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))
    /// with curve=gelu_erf: f(x) = ½·x·(1 + erf(x/√2))
    /// with curve=gelu_quick: f(x) = x·σ(1.702·x)
    /// with curve=relu: f(x) = max(x, 0)
    /// with curve=gpt_oss: y = g·σ(alpha·g)·(clamp(up, −limit, limit) + 1), where g = min(gate, limit)
    /// ```
    glu {
        operands {
            x: Input<'a> = "read, act_type `[rows, 2·cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row of y, and of each half of x",
            alpha: f32 = "multiplies the sigmoid's argument",
            limit: f32 = "the largest gate, and the largest size of up",
        }
        conventions {
            curve: Curve = "the function of the gate",
            halves: Halves = "the halves lie one after the other, or alternate",
            gate_half: GateHalf = "which half is the gate",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum Curve { Silu "silu", GeluTanh "gelu_tanh", GeluErf "gelu_erf", GeluQuick "gelu_quick", Relu "relu", GptOss "gpt_oss" }
        #[non_exhaustive] enum Halves { Split "split", Interleaved "interleaved" }
        #[non_exhaustive] enum GateHalf { First "first", Second "second" }
    }
}

crate::op! {
    /// ```text
    /// y = f(x)
    /// with curve=gelu_tanh: f(x) = ½·x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))
    /// with curve=gelu_erf: f(x) = ½·x·(1 + erf(x/√2))
    /// with curve=silu: f(x) = x·σ(x)
    /// with curve=gelu_quick: f(x) = x·σ(1.702·x)
    /// with curve=relu: f(x) = max(x, 0)
    /// with curve=relu_squared: f(x) = max(x, 0)²
    /// with curve=leaky_relu: f(x) = x if x > 0, or else slope·x
    /// with curve=elu: f(x) = x if x > 0, or else eˣ − 1
    /// with curve=sigmoid: f(x) = σ(x) = 1 / (1 + e⁻ˣ)
    /// with curve=tanh: f(x) = tanh(x)
    /// with curve=softplus: f(x) = ln(1 + eˣ)
    /// with curve=exp: f(x) = eˣ, not judged where that is past the largest f32
    /// with curve=hardsigmoid: f(x) = clamp((x + 3) / 6, 0, 1)
    /// with curve=hardswish: f(x) = x·clamp((x + 3) / 6, 0, 1)
    /// with curve=neg: f(x) = −x
    /// with curve=abs: f(x) = |x|
    /// with curve=sign: f(x) = 1 if x > 0, −1 if x < 0, or else 0
    /// with curve=step: f(x) = 1 if x > 0, or else 0
    /// ```
    activation {
        operands {
            x: Input<'a> = "read, act_type `[count]`",
            y: Output<'a> = "write, act_type `[count]`",
        }
        params {
            count: usize = "elements",
            slope: f32 = "multiplies a negative x",
        }
        conventions {
            curve: Curve = "the function",
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum Curve { GeluTanh "gelu_tanh", GeluErf "gelu_erf", Silu "silu", GeluQuick "gelu_quick", Relu "relu", ReluSquared "relu_squared", LeakyRelu "leaky_relu", Elu "elu", Sigmoid "sigmoid", Tanh "tanh", Softplus "softplus", Exp "exp", Hardsigmoid "hardsigmoid", Hardswish "hardswish", Neg "neg", Abs "abs", Sign "sign", Step "step" }
    }
}

crate::op! {
    /// ```text
    /// y = a + b
    /// with operation=multiply: y = a · b
    /// with operation=gate: y = a · sigmoid(b)
    /// ```
    elementwise {
        operands {
            a: Input<'a> = "read, act_type `[rows, cols]`",
            b: Input<'a> = "read, act_type `[rows, cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            operation: Operation = "a + b, a · b or a · σ(b)",
            broadcast: Broadcast = "b is as large as a, one row for all rows, or one column for all columns",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Operation { Add "add", Multiply "multiply", Gate "gate" }
        enum Broadcast { None "none", Row "row", Column "column" }
    }
}

crate::op! {
    /// ```text
    /// index[r] = the column of the largest x[r, c]
    /// ```
    argmax {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            index: Output<'a, i32> = "write, i32 `[rows]`",
        }
        params {
            rows: usize = "rows, each with its own answer",
            cols: usize = "scores in a row",
        }
        conventions {
            ties: Ties = "which of equal values wins",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum Ties { Lowest "lowest", Highest "highest", Any "any" }
    }
}

crate::op! {
    /// ```text
    /// indices[r] = the columns of the k largest x[r, c], in any order, and −1 for each slot left over
    /// ```
    top_k {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            lengths: Option<Input<'a, i32>> = "read, i32",
            indices: Output<'a, i32> = "write, i32 `[rows, k]`",
        }
        params {
            rows: usize = "rows, each with its own answer",
            cols: usize = "scores in a row",
            k: usize = "how many to choose; it may exceed cols",
            has_lengths: bool = "only the first lengths\\[r\\] columns of row r count",
        }
        conventions {
            ties: Ties = "which of equal values wins",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum Ties { Lowest "lowest", Highest "highest", Any "any" }
    }
}

crate::op! {
    /// ```text
    /// y = x / temperature, with −∞ for the logits that three filters remove in turn. top-k keeps the top_k largest. Of those, with p = softmax over them alone, top-p keeps a logit if the p of the ones ranked before it add up to less than top_p. min-p keeps it if p ≥ min_p · max p. The largest always stays. x may hold −∞, but not in a whole row
    /// ```
    filter_logits {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            y: Output<'a> = "write, act_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows, each with its own answer",
            cols: usize = "logits in a row",
            temperature: f32 = "divides the logits",
            top_k: usize = "how many logits top-k keeps; 0 turns it off, and it may exceed cols",
            top_p: f32 = "the probability that top-p keeps; 1 turns it off",
            min_p: f32 = "the least probability that stays, as a share of the best token's; 0 turns it off",
        }
        conventions {
            min_p_first: bool = "min-p comes before the other two filters, as in vLLM since its V1 engine",
            act_type: Dtype = "the format of activations and float outputs",
            in_place: bool = "y is x",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// s = scoring(logits); ids = the picks largest of s + bias within the groups_kept best groups, in any order (hashed: table[token_ids[t]], in order); weights = route_scale · s[id], over Σ s[ids] + eps if renormalize
    /// ```
    expert_route {
        operands {
            logits: Input<'a> = "read, act_type `[tokens, experts]`",
            bias: Option<Input<'a>> = "read, f32 `[experts]`",
            table: Option<Input<'a, i32>> = "read, i32",
            token_ids: Option<Input<'a, i32>> = "read, i32",
            ids: Output<'a, i32> = "write, i32 `[tokens, picks]`",
            weights: Output<'a> = "write, f32 `[tokens, picks]`",
        }
        params {
            tokens: usize = "tokens",
            experts: usize = "experts to choose from",
            picks: usize = "experts for each token",
            route_scale: f32 = "multiplies the weights",
            routing: Routing = "by score, or from a table of token ids",
            vocab: usize = "rows of the table",
            eps: f32 = "added to the sum of the chosen scores",
            groups: usize = "equal groups of neighbouring experts",
            groups_kept: usize = "groups to choose from",
        }
        conventions {
            scoring: Scoring = "the scores: √softplus, softmax over all experts, or σ",
            has_bias: bool = "a bias is added to the scores, for choosing only",
            renormalize: bool = "the chosen scores are divided by their sum plus eps",
            has_eps: bool = "eps may be other than 1e-20, which also serves for a router that has none",
            grouping: Grouping = "only the best groups are chosen from. A group's score is the sum of its best two s + bias, or its best one",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Routing { Learned "learned", Hashed "hashed" }
        #[non_exhaustive] enum Scoring { SqrtSoftplus "sqrt_softplus", Softmax "softmax", Sigmoid "sigmoid" }
        #[non_exhaustive] enum Grouping { None "none", BestTwo "best_two", Best "best" }
    }
}

crate::op! {
    /// ```text
    /// scores[t, e] = scale · Σₕ weights[t, h] · max(0, q[t, h]·keys[e]) for e < lengths[t], else 0
    /// ```
    indexer_scores {
        operands {
            q: Input<'a> = "read, act_type `[tokens, heads, head_dim]`",
            keys: Input<'a> = "read, cache_type `[entries, head_dim]`",
            weights: Input<'a> = "read, act_type `[tokens, heads]`",
            lengths: Input<'a, i32> = "read, i32 `[tokens]`",
            scores: Output<'a> = "write, f32 `[tokens, entries]`",
        }
        params {
            tokens: usize = "queries",
            heads: usize = "heads of the indexer",
            head_dim: usize = "elements in a head",
            entries: usize = "rows of keys",
            scale: f32 = "multiplies each score",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            cache_type: Dtype = "the format of the cache",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// log_decay = −exp(rate) · softplus(a + dt_bias); beta = sigmoid(b)
    /// with rate_form=negated: log_decay = rate · softplus(a + dt_bias); beta = sigmoid(b)
    /// ```
    delta_gates {
        operands {
            a: Input<'a> = "read, act_type `[tokens, heads]`",
            b: Input<'a> = "read, act_type `[tokens, heads]`",
            rate: Input<'a> = "read, f32 `[heads]`",
            dt_bias: Input<'a> = "read, f32 `[heads]`",
            log_decay: Output<'a> = "write, f32 `[tokens, heads]`",
            beta: Output<'a> = "write, f32 `[tokens, heads]`",
        }
        params {
            tokens: usize = "tokens",
            heads: usize = "value heads",
            rate_form: RateForm = "rate holds A_log, as in safetensors, or −exp(A_log), as in GGUF",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum RateForm { Log "log", Negated "negated" }
    }
}

crate::op! {
    /// ```text
    /// for each token and value head: S = exp(log_decay)·S; δ = beta·(v − Sᵀk); S += k·δᵀ; y = scale·Sᵀq. With batched, each sequence s runs alone on state[state_slots[s]], and no two name one slot. Where has_state[s] is 0 it starts from zeros, whatever the slot holds. A slot that is not named, or whose sequence is empty, keeps its bits
    /// ```
    gated_delta_rule {
        operands {
            q: Input<'a> = "read, act_type `[tokens, key_heads, key_dim]`",
            k: Input<'a> = "read, act_type `[tokens, key_heads, key_dim]`",
            v: Input<'a> = "read, act_type `[tokens, value_heads, value_dim]`",
            log_decay: Input<'a> = "read, f32 `[tokens, value_heads]`",
            beta: Input<'a> = "read, f32 `[tokens, value_heads]`",
            state: Output<'a> = "update, f32 `[value_heads, key_dim, value_dim]`",
            seq_starts: Option<Input<'a, i32>> = "read, i32",
            state_slots: Option<Input<'a, i32>> = "read, i32",
            has_state: Option<Input<'a, i32>> = "read, i32",
            y: Output<'a> = "write, act_type `[tokens, value_heads, value_dim]`",
        }
        params {
            tokens: usize = "tokens, in order",
            key_heads: usize = "heads of q and k",
            value_heads: usize = "heads of v; a multiple of key_heads",
            key_dim: usize = "elements in a head of q and k",
            value_dim: usize = "elements in a head of v",
            head_order: HeadOrder = "value head h reads key head ⌊h / ratio⌋ (safetensors) or h % key_heads (GGUF)",
            scale: f32 = "multiplies the output",
            seqs: usize = "sequences",
            split: Split = "how the case fills seq_starts; a kernel has no use for it",
            slots: usize = "states in the pool; at least seqs",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            batched: bool = "the tokens are of several sequences: sequence s has those from seq_starts\\[s\\] up to seq_starts\\[s + 1\\], maybe none. Tokens from seq_starts\\[seqs\\] on are padding: they change no cache or state, and their outputs may hold anything",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum HeadOrder { Grouped "grouped", Tiled "tiled" }
        enum Split { Ragged "ragged", Decodes "decodes", DecodesFirst "decodes_first", Empties "empties", Drawn "drawn" }
    }
}

crate::op! {
    /// ```text
    /// where positions[t] closes a block, y[t, c] = Σₛ softmaxₛ(logits[s, c] + ape[s % rate, c]) · values[s, c] over its positions s, else 0; with overlap, over the second halves of this block and the first halves of the one before
    /// ```
    kv_compress {
        operands {
            values: Input<'a> = "read, act_type `[ring, channels]`",
            logits: Input<'a> = "read, act_type `[ring, channels]`",
            ape: Input<'a> = "read, f32 `[rate, channels]`",
            positions: Input<'a, i32> = "read, i32 `[tokens]`",
            y: Output<'a> = "write, act_type `[tokens, width]`",
        }
        params {
            tokens: usize = "tokens",
            rate: usize = "positions in a block",
            width: usize = "channels of an entry",
            ring: usize = "rows of values and logits; position s lives in row s % ring",
            overlap: bool = "pool the first halves of the previous block with the second halves of this one",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// z = scale[part]·mu + base, in three parts; pre = σ(z₀) + eps; post = 2·σ(z₁); mix = the softmax of each row of z₂, plus eps, with its columns divided by their sum + eps, and then its rows and columns, iterations − 1 times
    /// ```
    hyper_weights {
        operands {
            mu: Input<'a> = "read, act_type `[tokens, logits]`",
            base: Input<'a> = "read, f32 `[logits]`",
            scale: Input<'a> = "read, f32 `[parts]`",
            pre: Output<'a> = "write, f32 `[tokens, streams]`",
            post: Option<Output<'a>> = "write, f32 `[tokens, streams]`",
            mix: Option<Output<'a>> = "write, f32 `[tokens, sources, targets]`",
        }
        params {
            tokens: usize = "tokens",
            streams: usize = "residual streams, up to 8",
            iterations: usize = "rounds of Sinkhorn normalization",
            eps: f32 = "added to pre, to the softmax and to each sum",
            pre_only: bool = "only pre, as before the output head",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// cache[h, cache_len + t] = new[h, t], for keys and for values. A q8_0 or q4_0 row is made as by `quantize`. An FP8 key is fp8(clamp(x / k_scale, ±the largest code)), and a value takes v_scale
    /// ```
    kv_cache_append_head_major {
        operands {
            cache_k: Output<'a> = "update, cache_type `[kv_heads, capacity, head_dim]`",
            cache_v: Output<'a> = "update, cache_type `[kv_heads, capacity, head_dim]`",
            new_k: Input<'a> = "read, act_type `[kv_heads, new_tokens, head_dim]`",
            new_v: Input<'a> = "read, act_type `[kv_heads, new_tokens, head_dim]`",
            k_scale: Option<Input<'a>> = "read, f32",
            v_scale: Option<Input<'a>> = "read, f32",
        }
        params {
            kv_heads: usize = "key and value heads",
            head_dim: usize = "elements of a head",
            capacity: usize = "positions that the cache can hold",
            cache_len: usize = "positions already in the cache",
            new_tokens: usize = "positions to write",
        }
        conventions {
            cache_type: Dtype = "the format of the cache. q8_0 and q4_0 are blocks along a head; an FP8 code stands for itself times k_scale or v_scale",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            ring: bool = "position p lies in row p mod capacity, and cache_len may be past the capacity",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// cache[cache_len + t, h] = new[t, h], for keys and for values. A q8_0 or q4_0 row is made as by `quantize`. An FP8 key is fp8(clamp(x / k_scale, ±the largest code)), and a value takes v_scale
    /// ```
    kv_cache_append_token_major {
        operands {
            cache_k: Output<'a> = "update, cache_type `[capacity, kv_heads, head_dim]`",
            cache_v: Output<'a> = "update, cache_type `[capacity, kv_heads, head_dim]`",
            new_k: Input<'a> = "read, act_type `[new_tokens, kv_heads, head_dim]`",
            new_v: Input<'a> = "read, act_type `[new_tokens, kv_heads, head_dim]`",
            k_scale: Option<Input<'a>> = "read, f32",
            v_scale: Option<Input<'a>> = "read, f32",
        }
        params {
            kv_heads: usize = "key and value heads",
            head_dim: usize = "elements of a head",
            capacity: usize = "positions that the cache can hold",
            cache_len: usize = "positions already in the cache",
            new_tokens: usize = "positions to write",
        }
        conventions {
            cache_type: Dtype = "the format of the cache. q8_0 and q4_0 are blocks along a head; an FP8 code stands for itself times k_scale or v_scale",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            ring: bool = "position p lies in row p mod capacity, and cache_len may be past the capacity",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// with p = cache_len + t: cache[block_table[⌊p / block_size⌋], p % block_size] = new[t]. Under batched, token t of sequence s has p = cache_lens[s] + t − seq_starts[s], and takes row s of the table; cache_len is then the largest of cache_lens. A q8_0 or q4_0 row is made as by `quantize`. An FP8 key is fp8(clamp(x / k_scale, ±the largest code)), and a value takes v_scale
    /// ```
    paged_kv_write {
        operands {
            cache_k: Output<'a> = "update, cache_type `[blocks, block_size, kv_heads, head_dim]`",
            cache_v: Output<'a> = "update, cache_type `[blocks, block_size, kv_heads, head_dim]`",
            new_k: Input<'a> = "read, act_type `[new_tokens, kv_heads, head_dim]`",
            new_v: Input<'a> = "read, act_type `[new_tokens, kv_heads, head_dim]`",
            block_table: Input<'a, i32> = "read, i32 `[table_len]`",
            k_scale: Option<Input<'a>> = "read, f32",
            v_scale: Option<Input<'a>> = "read, f32",
            seq_starts: Option<Input<'a, i32>> = "read, i32",
            cache_lens: Option<Input<'a, i32>> = "read, i32",
        }
        params {
            new_tokens: usize = "positions to write",
            kv_heads: usize = "key and value heads",
            head_dim: usize = "elements of a head",
            block_size: usize = "positions in a block",
            blocks: usize = "blocks in the pool",
            table_len: usize = "entries of the block table",
            cache_len: usize = "positions already in the cache",
            seqs: usize = "sequences",
            split: Split = "how the case fills seq_starts; a kernel has no use for it",
        }
        conventions {
            cache_type: Dtype = "the format of the cache. q8_0 and q4_0 are blocks along a head; an FP8 code stands for itself times k_scale or v_scale",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            batched: bool = "the tokens are of several sequences: sequence s has those from seq_starts\\[s\\] up to seq_starts\\[s + 1\\], maybe none. Tokens from seq_starts\\[seqs\\] on are padding: they change no cache or state, and their outputs may hold anything",
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Split { Ragged "ragged", Decodes "decodes", DecodesFirst "decodes_first", Empties "empties", Drawn "drawn" }
    }
}

crate::op! {
    /// ```text
    /// y = x, in another format
    /// ```
    cast {
        operands {
            x: Input<'a> = "read, from_type `[count]`",
            y: Output<'a> = "write, to_type `[count]`",
        }
        params {
            count: usize = "elements",
        }
        conventions {
            from_type: Dtype = "the format of x",
            to_type: Dtype = "the format of y",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// FP8: for the elements that share a scale, s = max(largest |x|, amax_floor) / top, with top = 448 in e4m3 and 57,344 in e5m2; as ue8m0, s goes up to a power of two; y = fp8(clamp(x / s, ±top)) and y_scale = s. q8_0, in blocks of 32: d = largest |x| / 127, code = round(x / d). q4_0: d = (the x of the largest size) / −8, code = min(15, ⌊x / d + 8.5⌋). A block stores d as an f16, but its codes come from d before that; where d is 0, it holds zeros
    /// ```
    quantize {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            y_scale: Option<Output<'a>> = "write, scale_type `[rows, cols]`",
            y: Output<'a> = "write, to_type `[rows, cols]`",
        }
        params {
            rows: usize = "rows",
            cols: usize = "elements of a row",
            group_size: usize = "the length of a group, or the side of a block; those at the edges may be partial",
            amax_floor: f32 = "the least that a group's largest size counts as",
        }
        conventions {
            to_type: Dtype = "the format of y",
            scaling: Scaling = "what shares a scale in FP8: a row, the tensor, a group of group_size elements of a row, or a block of group_size × group_size",
            scale_type: Dtype = "the format of y_scale, which only FP8 has",
            act_type: Dtype = "the format of activations and float outputs",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
        #[non_exhaustive] enum Scaling { Row "row", Tensor "tensor", Group "group", Block "block" }
    }
}

crate::op! {
    /// ```text
    /// y[y_offset + a·y_outer + b·y_middle + c·y_inner] = x[x_offset + a·x_outer + b·x_middle + c·x_inner]
    /// ```
    strided_copy {
        operands {
            x: Input<'a> = "read, act_type `[x_count]`",
            y: Output<'a> = "update, act_type `[y_count]`",
        }
        params {
            outer: usize = "steps along the outer axis",
            middle: usize = "steps along the middle axis",
            inner: usize = "steps along the inner axis",
            x_count: usize = "elements of x",
            y_count: usize = "elements of y",
            x_offset: usize = "the first element read",
            x_outer: usize = "the outer stride of x",
            x_middle: usize = "the middle stride of x",
            x_inner: usize = "the inner stride of x",
            y_offset: usize = "the first element written",
            y_outer: usize = "the outer stride of y",
            y_middle: usize = "the middle stride of y",
            y_inner: usize = "the inner stride of y",
        }
        conventions {
            act_type: Dtype = "the format of activations and float outputs",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// cache[targets[r]] = x[r]; targets are distinct, and −1 is none
    /// ```
    scatter_rows {
        operands {
            x: Input<'a> = "read, act_type `[rows, cols]`",
            targets: Input<'a, i32> = "read, i32 `[rows]`",
            cache: Output<'a> = "update, cache_type `[capacity, cols]`",
        }
        params {
            rows: usize = "rows to place",
            cols: usize = "elements of a row",
            capacity: usize = "rows of the cache",
        }
        conventions {
            cache_type: Dtype = "the format of the cache",
            act_type: Dtype = "the format of activations and float outputs",
            negative_indices: bool = "an index that the kernel reads may be −1, which stands for none",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// with p = cache_len + t, y[t] = position: p; ring: base + p % period; block_start: p − p % period; closed_count: ⌊(p + 1) / period⌋; closed_entry: base + ⌊p / period⌋ if p ends a block, else −1
    /// ```
    position_map {
        operands {
            y: Output<'a, i32> = "write, i32 `[tokens]`",
        }
        params {
            tokens: usize = "tokens",
            cache_len: usize = "the position of the first token",
            mapping: Mapping = "what each position maps to",
            period: usize = "positions in the ring or in a block",
            base: usize = "the index of the first ring slot or entry",
        }
        conventions {
            offsets: bool = "operands start at a nonzero offset",
        }
        enum Mapping { Position "position", Ring "ring", BlockStart "block_start", ClosedCount "closed_count", ClosedEntry "closed_entry" }
    }
}

crate::op! {
    /// ```text
    /// with p = positions[t], slot j < window is s % ring for s = p − window + 1 + j; slot window + e is ring + selected[t, e], or without selected ring + e if e < ⌊(p + 1) / rate⌋; a slot with nothing in it is −1. negative_indices is about selected alone
    /// ```
    index_list {
        operands {
            positions: Input<'a, i32> = "read, i32 `[tokens]`",
            selected: Option<Input<'a, i32>> = "read, i32",
            indices: Output<'a, i32> = "write, i32 `[tokens, slots]`",
        }
        params {
            tokens: usize = "tokens",
            window: usize = "latest positions that a token sees",
            ring: usize = "rows that hold the latest positions",
            entries: usize = "slots for compressed entries",
            rate: usize = "positions in a compressed entry",
            has_selected: bool = "an indexer has chosen the entries",
        }
        conventions {
            negative_indices: bool = "an index that the kernel reads may be −1, which stands for none",
            strided: bool = "rows are padded; context.strides gives the strides",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// qr   = rms_norm(wq_a · x, q_norm)
    /// qn   = rms_norm(wq_b · qr), for each head and with no weight
    /// q    = rope(qn), interleaved, on the tail of each head
    /// attn = inverse rope(sparse_attention(q, kv, indices, sinks))
    /// mid  = wo_a[g] · the heads of group g in attn
    /// out  = wo_b · mid
    /// ```
    deepseek_v4_attention {
        operands {
            x: Input<'a> = "read, act_type `[tokens, hidden]`",
            wq_a: Input<'a> = "read, w_type `[q_rank, hidden]`",
            q_norm: Input<'a> = "read, f32 `[q_rank]`",
            wq_b: Input<'a> = "read, w_type `[heads, head_dim, q_rank]`",
            positions: Input<'a, i32> = "read, i32 `[tokens]`",
            inv_freq: Input<'a> = "read, f32 `[rotary_dim / 2]`",
            kv: Input<'a> = "read, cache_type `[capacity, head_dim]`",
            indices: Input<'a, i32> = "read, i32 `[tokens, picks]`",
            sinks: Input<'a> = "read, f32 `[heads]`",
            wo_a: Input<'a> = "read, w_type `[groups, o_rank, heads · head_dim / groups]`",
            wo_b: Input<'a> = "read, w_type `[hidden, groups · o_rank]`",
            qr: Option<Output<'a>> = "write, act_type",
            qn: Option<Output<'a>> = "write, act_type",
            q: Option<Output<'a>> = "write, act_type",
            attn: Option<Output<'a>> = "write, act_type",
            mid: Option<Output<'a>> = "write, act_type",
            out: Output<'a> = "write, act_type `[tokens, hidden]`",
        }
        params {
            tokens: usize = "tokens",
            hidden: usize = "elements of x and of out, for each token",
            q_rank: usize = "elements of the latent",
            heads: usize = "query heads; a multiple of groups",
            head_dim: usize = "elements of a head",
            rotary_dim: usize = "elements at the tail of a head that turn",
            groups: usize = "groups of heads in wo_a",
            o_rank: usize = "elements that wo_a makes of each group",
            capacity: usize = "cached rows",
            picks: usize = "slots in a token's list",
            eps: f32 = "of every RMS norm",
            scale: f32 = "multiplies q·k",
        }
        conventions {
            cache_type: Dtype = "the format of the cache",
            w_type: Dtype = "the format of the weight matrix",
            act_type: Dtype = "the format of activations and float outputs",
            stages: bool = "the kernel is also given the stages, and writes those that it has",
            negative_indices: bool = "an index that the kernel reads may be −1, which stands for none",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// B, C, z = the thirds of in_proj · x
    /// bz      = B ⊙ z
    /// conv    = short_conv(bz, taps, conv_state)
    /// gated   = C ⊙ conv
    /// out     = out_proj · gated
    /// ```
    lfm2_conv_block {
        operands {
            x: Input<'a> = "read, act_type `[tokens, hidden]`",
            in_proj: Input<'a> = "read, w_type `[3 · hidden, hidden]`",
            taps: Input<'a> = "read, f32 `[hidden, width]`",
            out_proj: Input<'a> = "read, w_type `[rows, hidden]`",
            bz: Option<Output<'a>> = "write, act_type",
            conv: Option<Output<'a>> = "write, act_type",
            conv_state: Output<'a> = "update, act_type `[width − 1, hidden]`",
            gated: Option<Output<'a>> = "write, act_type",
            out: Output<'a> = "write, act_type `[tokens, hidden]`",
        }
        params {
            tokens: usize = "tokens",
            hidden: usize = "elements of x and of out, for each token",
            width: usize = "taps of the filter",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix",
            act_type: Dtype = "the format of activations and float outputs",
            stages: bool = "the kernel is also given the stages, and writes those that it has",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// qkv     = in_proj_qkv · x, of channels = 2 · key_heads · key_dim + value_heads · value_dim
    /// conv    = silu(short_conv(qkv, taps, conv_state)), whose parts are q, k and v
    /// q, k    = l2_norm of each head, with 1e-6 inside the root
    /// context = gated_delta_rule(q, k, v, delta_gates(in_proj_a · x, in_proj_b · x, a_log, dt_bias), state),
    ///           with grouped heads and a scale of 1 / √key_dim
    /// gated   = gated_norm(context, in_proj_z · x, norm)
    /// out     = out_proj · gated
    /// ```
    qwen35_delta_block {
        operands {
            x: Input<'a> = "read, act_type `[tokens, hidden]`",
            in_proj_qkv: Input<'a> = "read, w_type `[channels, hidden]`",
            taps: Input<'a> = "read, f32 `[channels, width]`",
            in_proj_a: Input<'a> = "read, w_type `[value_heads, hidden]`",
            in_proj_b: Input<'a> = "read, w_type `[value_heads, hidden]`",
            a_log: Input<'a> = "read, f32 `[value_heads]`",
            dt_bias: Input<'a> = "read, f32 `[value_heads]`",
            in_proj_z: Input<'a> = "read, w_type `[value_heads, value_dim, hidden]`",
            norm: Input<'a> = "read, f32 `[value_dim]`",
            out_proj: Input<'a> = "read, w_type `[hidden, value_heads · value_dim]`",
            qkv: Option<Output<'a>> = "write, act_type",
            conv_state: Output<'a> = "update, act_type `[width − 1, channels]`",
            conv: Option<Output<'a>> = "write, act_type",
            q: Option<Output<'a>> = "write, act_type",
            k: Option<Output<'a>> = "write, act_type",
            context: Option<Output<'a>> = "write, act_type",
            state: Output<'a> = "update, f32 `[value_heads, key_dim, value_dim]`",
            gated: Option<Output<'a>> = "write, act_type",
            out: Output<'a> = "write, act_type `[tokens, hidden]`",
        }
        params {
            tokens: usize = "tokens",
            hidden: usize = "elements of x and of out, for each token",
            key_heads: usize = "heads of q and k",
            value_heads: usize = "heads of v; a multiple of key_heads",
            key_dim: usize = "elements in a head of q and k",
            value_dim: usize = "elements in a head of v",
            width: usize = "taps of the filter",
            eps: f32 = "of every RMS norm",
        }
        conventions {
            w_type: Dtype = "the format of the weight matrix",
            act_type: Dtype = "the format of activations and float outputs",
            stages: bool = "the kernel is also given the stages, and writes those that it has",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}

crate::op! {
    /// ```text
    /// xn     = rms_norm(x, norm)
    /// qn, kn = rms_norm(wq · xn, q_norm), rms_norm(wk · xn, k_norm), for each head
    /// v      = wv · xn
    /// q, k   = rope(qn), rope(kn), in halves, at the positions from cache_len on
    /// cache_k, cache_v = paged_kv_write(k, v, block_table)
    /// attn   = paged_attention(q, cache_k, cache_v, block_table)
    /// out    = wo · attn
    /// ```
    paged_attention_block {
        operands {
            x: Input<'a> = "read, act_type `[tokens, hidden]`",
            norm: Input<'a> = "read, f32 `[hidden]`",
            wq: Input<'a> = "read, w_type `[heads, head_dim, hidden]`",
            wk: Input<'a> = "read, w_type `[kv_heads, head_dim, hidden]`",
            wv: Input<'a> = "read, w_type `[kv_heads, head_dim, hidden]`",
            q_norm: Input<'a> = "read, f32 `[head_dim]`",
            k_norm: Input<'a> = "read, f32 `[head_dim]`",
            inv_freq: Input<'a> = "read, f32 `[head_dim / 2]`",
            block_table: Input<'a, i32> = "read, i32 `[table_len]`",
            wo: Input<'a> = "read, w_type `[hidden, heads · head_dim]`",
            xn: Option<Output<'a>> = "write, act_type",
            qn: Option<Output<'a>> = "write, act_type",
            kn: Option<Output<'a>> = "write, act_type",
            v: Option<Output<'a>> = "write, act_type",
            q: Option<Output<'a>> = "write, act_type",
            k: Option<Output<'a>> = "write, act_type",
            cache_k: Output<'a> = "update, cache_type `[blocks, block_size, kv_heads, head_dim]`",
            cache_v: Output<'a> = "update, cache_type `[blocks, block_size, kv_heads, head_dim]`",
            attn: Option<Output<'a>> = "write, act_type",
            out: Output<'a> = "write, act_type `[tokens, hidden]`",
        }
        params {
            tokens: usize = "tokens",
            hidden: usize = "elements of x and of out, for each token",
            heads: usize = "query heads; a multiple of kv_heads",
            kv_heads: usize = "heads of the cache",
            head_dim: usize = "elements of a head, all of which turn",
            block_size: usize = "positions in a block",
            blocks: usize = "blocks in the pool",
            table_len: usize = "entries of the block table",
            cache_len: usize = "positions before the first token",
            window: usize = "positions that a query sees, itself included; 0 for all",
            eps: f32 = "of every RMS norm",
            scale: f32 = "multiplies q·k",
        }
        conventions {
            cache_type: Dtype = "the format of the cache",
            w_type: Dtype = "the format of the weight matrix",
            act_type: Dtype = "the format of activations and float outputs",
            stages: bool = "the kernel is also given the stages, and writes those that it has",
            offsets: bool = "operands start at a nonzero offset",
        }
    }
}
