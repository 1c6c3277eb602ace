"""The device and the number format that the arguments ask for, and what PyTorch's arithmetic then is."""

import argparse
import sys

import torch

parser = argparse.ArgumentParser(description="PyTorch as a backend of opdiff")
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
parser.add_argument("--mode", choices=["f32", "tf32", "bf16"], default="f32")
parser.add_argument("--undeclared", action="store_true", help="declare no precision, to see what opdiff says then")
arguments = parser.parse_args()
DEVICE, MODE = arguments.device, arguments.mode
ON_GPU = DEVICE == "cuda"
STORAGE = "bf16" if MODE == "bf16" else "f32"

if ON_GPU and not torch.cuda.is_available():
    sys.exit(f"PyTorch {torch.__version__} finds no CUDA device")
if MODE == "tf32" and not ON_GPU:
    parser.error("--mode tf32 needs --device cuda")

# cuDNN's convolutions use tf32 unless told not to.
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = MODE == "tf32"
# By default cuBLAS may add up partial sums in bf16, which would have to be declared as accumulate: bf16.
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = arguments.undeclared

# Tensor cores truncate their sums. Attention uses them in f32 too, with each operand split in two.
ROUNDING = "any" if ON_GPU else "nearest"
PRODUCTS = {"operands": "tf32" if MODE == "tf32" else "f32", "rounding": "nearest" if MODE == "f32" else ROUNDING}
ATTENTION = {"operands": MODE, "rounding": ROUNDING}
# Each call rounds its result to the storage type, and an operand in f32 must be cast to it first.
STEPWISE = {"operands": STORAGE}
CONVOLUTION = {**PRODUCTS, "operands": MODE}
if arguments.undeclared:
    PRODUCTS = ATTENTION = STEPWISE = CONVOLUTION = {}
