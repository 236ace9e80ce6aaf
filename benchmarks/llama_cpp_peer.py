"""A model of Llama's architecture in llama.cpp, quantised as its own files are."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

Step = Callable[[Sequence[int], int], np.ndarray]
"""From new tokens and the position of the first, to the logits after the last."""


def start(model: torch.nn.Module, bits: int, capacity: int) -> tuple[Step, int]:
    """The engine, and the bytes of its file."""
    import llama_cpp

    threads = dict.fromkeys(("n_threads", "n_threads_batch"), torch.get_num_threads())
    with tempfile.TemporaryDirectory() as scratch:
        _write(model, bits, capacity, path := Path(scratch, "model.gguf"))
        engine = llama_cpp.Llama(str(path), n_ctx=capacity, verbose=False, **threads)
        size = path.stat().st_size

    def step(tokens: Sequence[int], position: int) -> np.ndarray:
        engine.n_tokens = position
        engine.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(engine.ctx, -1)
        return np.ctypeslib.as_array(logits, (model.config.vocab_size,)).copy()

    return step, size


def _write(model: torch.nn.Module, bits: int, capacity: int, path: Path) -> None:
    import gguf

    config, kinds, writer = model.config, gguf.GGMLQuantizationType, gguf.GGUFWriter(path, "llama")
    for key, value in {
        "context_length": capacity,
        "embedding_length": config.hidden_size,
        "block_count": config.num_hidden_layers,
        "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "layer_norm_rms_eps": config.rms_norm_eps,
        "rope_freq_base": config.rope_parameters["rope_theta"],
        "vocab_size": config.vocab_size,
        "tokenizer_model": "none",
    }.items():
        getattr(writer, f"add_{key}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if name.startswith("lm_head") and config.tie_word_embeddings:
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # It rotates neighbours, where the model rotates the halves of a head.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        narrow = kinds.Q4_0 if bits == 4 and "embed" not in name else kinds.Q8_0
        kind = narrow if weight.ndim == 2 else kinds.F32
        key = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(key, gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
