"""opdiff's FP8 ops in terms of PyTorch's float8 types."""

import torch
import torch.nn.functional as F

FP8 = {"fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}


def encode(x, scale, name):
    """PyTorch's casts do not saturate."""
    top = torch.finfo(FP8[name]).max
    return (x.float() / scale).clamp(-top, top).to(FP8[name])


def quantize(t, p):
    group = p.group_size
    tiles = {"row": (1, p.cols), "tensor": (p.rows, p.cols), "group": (1, group), "block": (group, group)}
    down, across = map(min, tiles[p.scaling], (p.rows, p.cols))
    sizes = F.pad(t.x.float().abs(), (0, -p.cols % across, 0, -p.rows % down))
    largest = sizes.unflatten(1, (-1, across)).unflatten(0, (-1, down)).amax((1, 3))
    scale = largest.clamp(min=p.amax_floor) / torch.finfo(FP8[p.to_type]).max
    if p.scale_type == "ue8m0":
        scale = scale.log2().ceil().exp2()
    t.y_scale = scale.to(t.y_scale.dtype)
    t.y = encode(t.x, scale.repeat_interleave(down, 0).repeat_interleave(across, 1)[: p.rows, : p.cols], p.to_type)


def scaled_matmul(t, p):
    t.y = torch._scaled_mm(t.x, t.w.T, t.x_scale, t.w_scale.reshape(1, -1), t.bias, out_dtype=t.y.dtype)


def cublas_limits(p):
    by_row = p.w_type.endswith("_channel")
    if p.rows % 16 or p.cols % 16:
        return "CUDA takes rows and cols in multiples of 16"
    if by_row != p.x_type.endswith("_token"):
        return "CUDA takes scales by row on both sides or on neither"
    if "e5m2" in p.w_type and "e5m2" in p.x_type:
        return "CUDA does not multiply e5m2 by e5m2"
    return p.act_type != "f32" or not (by_row or p.has_bias) or "a bias or scales by row need a 16-bit output on CUDA"
