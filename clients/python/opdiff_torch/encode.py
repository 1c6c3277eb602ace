"""A traced formula as the JSON and the payloads of a reply."""

from __future__ import annotations

from typing import Iterable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from .inputs import Input
from .steps import Impossible, Step
from .tracer import CHOOSES, NotTraced


def in_order(outputs: Iterable[Step]) -> list[Step]:
    """Each step that they need once, after its arguments. An unrolled loop is too deep for recursion."""
    done: dict[Step, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        missing = [arg for arg in pending[-1].args if arg not in done]
        if missing:
            pending.extend(reversed(missing))
        else:
            done[pending.pop()] = None
    return list(done)


class Encoder:
    def __init__(self) -> None:
        # A large constant is sent once, and named by its number from then on.
        self.sent: dict[Step, int] = {}

    @staticmethod
    def check(outputs: Mapping[str, Step], inputs: Mapping[str, Input]) -> None:
        for step in in_order(outputs.values()):
            if step.op == "untraceable":
                raise NotTraced(f"{step.options['why']}{step.options['line']} cannot be traced: {CHOOSES}")
            if 0 in step.shape:
                raise Impossible("a tensor of the reference is empty")
            for source in in_order(step.args[1:2]) if step.op == "scatter" else ():
                name = str(source.options.get("name"))
                if source.op == "input" and inputs[name].below and not inputs[name].distinct:
                    raise NotTraced(f"it writes at the indices {name}, of which two may be equal: add distinct=True")

    def encode(self, outputs: Mapping[str, Step]) -> tuple[dict[str, object], list[NDArray[np.uint8]]]:
        numbers = {step: number for number, step in enumerate(in_order(outputs.values()))}
        steps = []
        payloads: list[NDArray[np.uint8]] = []
        for step in numbers:
            options = dict(step.options)
            tensor = options.pop("tensor", None)
            if isinstance(tensor, torch.Tensor):
                options["sizes"] = step.shape
                if step not in self.sent:
                    options["payload"] = len(payloads)
                    payloads.append(tensor.detach().cpu().double().contiguous().view(-1).numpy().view(np.uint8))
                if tensor.numel() > 4096:
                    options["key"] = self.sent.setdefault(step, len(self.sent))
            steps.append({"op": step.op, "of": [numbers[arg] for arg in step.args], **options})
        return {"steps": steps, "outputs": {name: numbers[step] for name, step in outputs.items()}}, payloads
