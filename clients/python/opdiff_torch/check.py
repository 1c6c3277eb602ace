"""A kernel of `Backend.check`."""

import torch

from .calling import Signature, like, name_results, values_of
from .modules import Modules

WIRE = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}


def run(reference, function, kernel, device, request, payloads):
    wire, tensors = {}, {}
    shapes = reference.output_shapes(request["params"])
    for name, tensor in request["tensors"].items():
        *outer, cols = tensor["shape"]
        rows = torch.from_numpy(payloads[tensor["payload"]]).view(WIRE[tensor["dtype"]])
        wire[name] = rows.view(*outer, tensor.get("row_stride", cols))[..., :cols]
        given = reference.inputs.get(name)
        shape = given.shape(request["params"]) if given else shapes[name]
        tensors[name] = wire[name].to(device, given.dtype if given else reference.outputs[name], copy=True).view(shape)
    inputs = [name for name in reference.inputs if name not in reference.weights]
    fresh = [name for name in reference.outputs if name not in reference.inputs]
    signature = Signature(kernel, inputs, list(reference.weights), fresh)
    with torch.no_grad(), Modules(function, kernel, reference.weights).holding(tensors, device):
        result = signature.call(tensors)
    if fresh and not (signature.fills and not any(torch.is_tensor(each) for each in values_of(result))):
        for name, value in name_results(result, list(reference.outputs), reference.updated).items():
            tensors[name] = like(name, value, tensors[name])
    for name in request["outputs"]:
        wire[name].copy_(tensors[name].reshape(wire[name].shape))
    return {}, [payloads[request["tensors"][name]["payload"]] for name in request["outputs"]]
