"""Generating text a token at a time, which is bound by how fast the weights can be read."""

from collections.abc import Callable, Iterator

import torch
import transformers
from engines import OURS
from machine import read_limit
from timing import in_turns
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import torchsmelt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CACHE_LENGTH, _NEW_TOKENS = 128, 16


def rows() -> Iterator[list[str]]:
    yield ["dtype", f"{OURS} tokens/s", "eager tokens/s", "weights read", "limit", "share"]
    reads = read_limit()
    for dtype in (torch.float32, torch.bfloat16):
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
        program = compile_with_cache(model)
        runs = {OURS: _decoder(program), "eager": _eager_decoder(model)}
        speeds = (f"{_NEW_TOKENS / seconds:.0f}" for seconds in in_turns(runs, rounds=3).values())
        read = _NEW_TOKENS * sum(weight.nbytes for weight in model.parameters())
        yield [str(dtype).removeprefix("torch."), *speeds, *reads.beside(runs[OURS], read, "GB/s")]


def compile_with_cache(model: torch.nn.Module) -> torchsmelt.Program:
    """One program for a prompt of any length and for each next token."""
    model.generation_config.update(use_cache=True, cache_implementation="static")
    cached = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=_CACHE_LENGTH)
    length = torch.export.Dim("length", min=1, max=_CACHE_LENGTH - 1)
    example = {"input_ids": torch.ones(1, 3, dtype=torch.int64), "cache_position": torch.arange(3)}
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    exported = torch.export.export(cached, (), example, dynamic_shapes=shapes, strict=True)
    return torchsmelt.compile(exported, cache_dir=False)


def _decoder(program: torchsmelt.Program) -> Callable[[], None]:
    def decode() -> None:
        token = torch.ones(1, 1, dtype=torch.int64)
        for position in range(_NEW_TOKENS):
            token = program(input_ids=token, cache_position=torch.tensor([position])).argmax(-1)

    return decode


def _eager_decoder(model: torch.nn.Module) -> Callable[[], None]:
    def decode() -> None:
        token, cache = torch.ones(1, 1, dtype=torch.int64), None
        for _ in range(_NEW_TOKENS):
            output = model(token, past_key_values=cache, use_cache=True)
            token, cache = output.logits.argmax(-1), output.past_key_values

    return decode
