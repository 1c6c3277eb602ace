/** The matrix runs each kernel as software adapters do. These are the kernels that a GPU runs in another shape. */
export const TEAM_CASES = [
  'matvec:rows=5,cols=2052,w_type=f16',
  'matvec:rows=5,cols=131',
  'matvec:rows=6,cols=512,w_type=q4_k',
  'expert_matmul:tokens=2,picks=2,experts=4,rows=5,cols=256,w_type=q6_k,has_bias=true,x_transposed=true',
  'attention:tokens=1,heads=6,kv_heads=1,head_dim=64,cache_len=400,cache_type=bf16,has_sinks=true',
  'sparse_attention:tokens=2,heads=3,head_dim=130,picks=70,capacity=90,poison=nan',
  'softmax:rows=2,cols=300,act_type=f16,in_place=true',
  'rms_norm:rows=3,cols=65',
  'argmax:rows=2,cols=2100,input=ties',
  'top_k:rows=2,cols=100,k=7,input=ties',
  'gated_delta_rule:tokens=3,key_heads=1,value_heads=2,key_dim=40,value_dim=6',
];

/** Past the edge of a tile or a block in every direction. */
export const PROMPT_CASES = [
  'matmul:tokens=17,rows=21,cols=290,act_type=bf16',
  'matmul:tokens=33,rows=9,cols=256,w_type=q4_k,has_bias=true',
  'scaled_matmul:tokens=17,rows=9,cols=131',
  'attention:tokens=17,heads=2,kv_heads=1,head_dim=6,cache_len=60,window=66,has_sinks=true,poison=nan',
  'gated_delta_rule:tokens=9,key_heads=1,value_heads=2,key_dim=18,value_dim=17',
];
