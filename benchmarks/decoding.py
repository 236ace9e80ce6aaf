"""Reading a prompt and generating text, beside llama.cpp."""

from collections.abc import Iterator, Sequence
from functools import partial

import llama_cpp_peer
import numpy as np
import torch
import transformers
from engines import OURS
from llama_cpp_peer import Step
from machine import read_limit
from timing import in_turns
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import torchsmelt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CAPACITY, _PROMPT, _NEW_TOKENS = 2048, 128, 32


class LastLogits(TorchExportableModuleWithStaticCache):
    def forward(self, input_ids: torch.Tensor, cache_position: torch.Tensor) -> torch.Tensor:
        return super().forward(input_ids=input_ids, cache_position=cache_position)[0, -1]


def rows() -> Iterator[list[str]]:
    speeds = ["prompt, tokens/s", "decoding, tokens/s"]
    yield ["engine", *speeds, "error", "weights, MiB", "weights read", "limit", "share"]
    torch.manual_seed(0)
    model, reads = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float(), read_limit()
    opening = transformers.AutoTokenizer.from_pretrained(MODEL)("Bread is", return_tensors="pt")
    lengths = dict.fromkeys(("min_length", "max_length"), _PROMPT + _NEW_TOKENS)
    text = model.generate(**opening, do_sample=True, **lengths)
    expected, tokens = model(text).logits[0, _PROMPT:].log_softmax(-1), text[0].tolist()
    exported = _exported(model)
    engines = {f"{OURS}, f32": _ours(exported, None)}
    for bits in (8, 4):
        engines[f"{OURS}, {bits} bits"] = _ours(exported, bits)
        engines[f"llama.cpp, Q{bits}_0"] = llama_cpp_peer.start(model, bits, _CAPACITY)
    prompts = in_turns({key: partial(x, tokens[:_PROMPT], 0) for key, (x, _) in engines.items()}, 3)
    decoders = {name: partial(_decode, step, tokens) for name, (step, _) in engines.items()}
    for name, seconds in in_turns(decoders, 3).items():
        found, (_, size) = torch.tensor(np.array(decoders[name]())).log_softmax(-1), engines[name]
        divergence = (expected.exp() * (expected - found)).sum(-1).mean().abs()
        speeds = [f"{_PROMPT / prompts[name]:.0f}", f"{_NEW_TOKENS / seconds:.0f}"]
        read = (
            reads.beside(decoders[name], _NEW_TOKENS * size, "GB/s") if OURS in name else [""] * 3
        )
        yield [name, *speeds, f"{divergence:.1e}", str(size >> 20), *read]


def _exported(model: torch.nn.Module) -> torch.export.ExportedProgram:
    """One program for a prompt of any length and for each next token."""
    model.generation_config.update(use_cache=True, cache_implementation="static")
    cached = LastLogits(model, batch_size=1, max_cache_len=_CAPACITY)
    length = torch.export.Dim("length", min=1, max=_CAPACITY - 1)
    example = torch.ones(1, 3, dtype=torch.int64), torch.arange(3)
    shapes = {1: length}, {0: length}
    return torch.export.export(cached, example, dynamic_shapes=shapes, strict=True)


def _ours(exported: torch.export.ExportedProgram, bits: int | None) -> tuple[Step, int]:
    program = torchsmelt.compile(exported, weight_bits=bits, cache_dir=False)

    def step(tokens: Sequence[int], position: int) -> np.ndarray:
        return program(np.array([tokens]), np.arange(len(tokens)) + position)

    return step, program.memory.weight_bytes


def _decode(step: Step, tokens: Sequence[int]) -> list[np.ndarray]:
    """The prompt must be in the cache."""
    return [step([tokens[position]], position) for position in range(_PROMPT, len(tokens))]
