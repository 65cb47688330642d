"""A PyTorch program for exec.py to run with and without `ferry exec`.

It answers each line of its input, `WORK [ARGUMENT] CHECKED`, with the seconds that the work took.
"""

import ctypes
import importlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

torch = importlib.import_module("torch")
GPU = torch.device("cuda")
STEPS = 25


def require(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def fingerprint(tensors: Any) -> int:
    """Each tensor's bytes are summed where they lie."""
    return sum(
        (place + 1) * int(tensor.detach().reshape(-1).view(torch.int32).sum(dtype=torch.int32))
        for place, tensor in enumerate(tensors)
    )


class Program:
    """Each method is a work. What it replaces is freed before the clock starts."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.resident = torch.rand(1 << 28, device=GPU)
        self.host = torch.empty(1 << 28).copy_(self.resident)
        # The shape of GPT-2 medium: 32 blocks of 50 MB, in tensors of 4 KiB to 16 MiB.
        self.module = torch.nn.Sequential(
            *(torch.nn.TransformerEncoderLayer(1024, 16, 4096, device=GPU) for _ in range(32))
        )
        self.weights = fingerprint(self.module.parameters())
        self.batch = torch.rand(128, 3, 64, 64)
        self.net = torch.nn.Sequential(
            torch.nn.Flatten(), torch.nn.Linear(12288, 2048), torch.nn.ReLU()
        ).to(GPU)

    def cuda(self, checked: bool) -> float:
        seconds, result = timed(self.host.cuda)
        require(not checked or torch.equal(result, self.resident), "the upload is wrong")
        return seconds

    def cpu(self, checked: bool) -> float:
        seconds, result = timed(self.resident.cpu)
        require(not checked or torch.equal(result, self.host), "the download is wrong")
        return seconds

    def module_to(self, device: str, checked: bool) -> float:
        """The C library keeps freed pages in some runs and not in others, so it is told not to."""
        ctypes.CDLL(None).malloc_trim(0)
        seconds, _ = timed(lambda: self.module.to(device))
        same = not checked or fingerprint(self.module.parameters()) == self.weights
        require(same, "the module has changed")
        return seconds

    def training(self, batch: str, checked: bool) -> float:
        """Each step uploads a batch and reads the loss."""
        x = self.batch[: int(batch)]

        def steps() -> float:
            for _ in range(STEPS):
                self.net.zero_grad()
                loss = self.net(x.cuda()).square().mean()
                loss.backward()
                for weight in self.net.parameters():
                    weight.data.sub_(weight.grad, alpha=1e-4)
                last = float(loss.item())
            return last

        seconds, loss = timed(steps)
        require(not checked or 0 <= loss < 10, "the training has diverged")
        return seconds / STEPS

    def prepare(self, checked: bool) -> float:
        """Imports what the other process imports as it saves."""
        return timed(lambda: importlib.import_module("transformers").LlamaForCausalLM)[0]

    def save(self, folder: str, checked: bool) -> float:
        """A Llama of 2.7 billion random bfloat16 weights."""
        transformers = importlib.import_module("transformers")
        config = transformers.LlamaConfig(
            hidden_size=2560,
            intermediate_size=6912,
            num_hidden_layers=32,
            num_attention_heads=20,
            vocab_size=32000,
        )
        with GPU:
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        Path(folder, "fingerprint").write_text(str(fingerprint(model.parameters())))
        return timed(lambda: model.save_pretrained(folder))[0]

    def from_pretrained(self, folder: str, checked: bool) -> float:
        transformers = importlib.import_module("transformers")
        load = transformers.AutoModelForCausalLM.from_pretrained
        seconds, model = timed(lambda: load(folder, dtype=torch.bfloat16, device_map="cuda"))
        wanted = int(Path(folder, "fingerprint").read_text())
        require(not checked or fingerprint(model.parameters()) == wanted, "the model is wrong")
        return seconds


def main() -> None:
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    program = Program()
    print(torch.cuda.get_device_name(), flush=True)
    for line in sys.stdin:
        work, *arguments, checked = line.split()
        print(getattr(program, work)(*arguments, checked == "1"), flush=True)


if __name__ == "__main__":
    main()
