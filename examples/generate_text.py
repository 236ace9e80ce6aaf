"""Generate text with one program for the prompt and for each next token.

The key-value cache is the program's state, and is updated in place. Without arguments this uses a
tiny random Llama. For a real model: python generate_text.py MODEL_NAME "A prompt"
"""

import sys

import numpy as np
import torch
import transformers
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import torchsmelt

CACHE_LENGTH, NEW_TOKENS = 128, 24


def compile_with_cache(model):
    model.generation_config.update(use_cache=True, cache_implementation="static")
    cached = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=CACHE_LENGTH)
    length = torch.export.Dim("length", min=1, max=CACHE_LENGTH - 1)
    example = {"input_ids": torch.ones(1, 3, dtype=torch.int64), "cache_position": torch.arange(3)}
    shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
    with torch.no_grad():
        exported = torch.export.export(cached, (), example, dynamic_shapes=shapes, strict=True)
    return torchsmelt.compile(exported)


def generate(program, prompt):
    tokens, seen = list(prompt), 0
    for _ in range(NEW_TOKENS):
        positions = np.arange(seen, len(tokens))
        logits = program(input_ids=np.array([tokens[seen:]]), cache_position=positions)
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def eager_greedy(model, prompt):
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(NEW_TOKENS):
            logits = model(torch.tensor([tokens]), use_cache=False).logits
            tokens.append(int(logits[0, -1].argmax()))
    return tokens


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, initializer_range=0.2, **sizes, **heads)
    return transformers.LlamaForCausalLM(config).eval()


def main(name=None, text="Once upon a time"):
    if name is None:
        model, prompt, decode = tiny_llama(), list(text.encode()), bytes
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        prompt, decode = tokenizer.encode(text), tokenizer.decode
    expected = eager_greedy(model, prompt)
    program = compile_with_cache(model)

    tokens = generate(program, prompt)
    print(decode(tokens))
    print(f"state: {program.memory.state_bytes} bytes; arena: {program.memory.arena_bytes} bytes")
    assert tokens == expected

    # Another conversation gets a cache of its own, and shares the code and the weights.
    assert generate(program.new_instance(), prompt) == expected


if __name__ == "__main__":
    main(*sys.argv[1:])
