"""Chat with a language model on 4-bit weights, from a saved program in a process without torch.

    python generate_text.py save smollm      # or: save FOLDER MODEL_NAME
    python generate_text.py chat smollm

One function serves for the prompt and for each next token. The key-value cache is its state, and
is updated in place. Without arguments this does both steps with a tiny random Llama.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import torchsmelt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def save(folder, name=MODEL):
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    words = transformers.AutoTokenizer.from_pretrained(name)
    write(Path(folder), model, words.backend_tokenizer, words.chat_template, words.eos_token_id)


def write(folder, model, tokenizer, template, end, capacity=2048, bits=4):
    import torch
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    class LastLogits(TorchExportableModuleWithStaticCache):
        def forward(self, tokens, positions):
            return super().forward(input_ids=tokens, cache_position=positions)[0, -1]

    model.generation_config.update(use_cache=True, cache_implementation="static")
    cached = LastLogits(model, batch_size=1, max_cache_len=capacity)
    length = torch.export.Dim("length", min=1, max=capacity - 1)
    example, shapes = (torch.tensor([[1, 2, 3]]), torch.arange(3)), ({1: length}, {0: length})
    with torch.no_grad():
        exported = torch.export.export(cached, example, dynamic_shapes=shapes, strict=True)
    folder.mkdir(parents=True, exist_ok=True)
    torchsmelt.compile(exported, weight_bits=bits).save(folder / "model.smelt")
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"template": template, "end": end, "capacity": capacity}
    (folder / "chat.json").write_text(json.dumps(settings))


class Conversation:
    def __init__(self, folder):
        self.program = torchsmelt.load(folder / "model.smelt")
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        settings = json.loads((folder / "chat.json").read_text())
        jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self.template = jinja.from_string(settings["template"])
        self.end, self.capacity = settings["end"], settings["capacity"]
        self.messages, self.cached = [], []

    def logits_after(self, tokens):
        """Only the tokens that are not yet in the cache are computed."""
        alike = [a == b for a, b in zip(self.cached, tokens[:-1], strict=False)]
        seen = [*alike, False].index(False)
        self.cached = list(tokens)
        return self.program(np.array([tokens[seen:]]), np.arange(seen, len(tokens)))

    def prompt(self):
        text = self.template.render(messages=self.messages, add_generation_prompt=True)
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def reply(self, question):
        """Yield the answer piece by piece. To leave room for it, the oldest turns are forgotten."""
        self.messages.append({"role": "user", "content": question})
        while len(tokens := self.prompt()) > self.capacity // 2 and self.messages[1:]:
            del self.messages[:2]
        self.messages.append(answer := {"role": "assistant", "content": ""})
        if len(tokens) >= self.capacity:
            yield f"[The question is too long: there is room for {self.capacity} tokens.]"
        stream = decoders.DecodeStream(skip_special_tokens=True)
        while len(tokens) < self.capacity:
            if (token := int(self.logits_after(tokens).argmax())) == self.end:
                break
            tokens.append(token)
            answer["content"] += (piece := stream.step(self.tokenizer, token) or "")
            yield piece


def chat(folder):
    conversation = Conversation(Path(folder))
    assert "torch" not in sys.modules
    print("> ", end="", flush=True)
    for question in sys.stdin:
        for piece in conversation.reply(question.strip()):
            print(piece, end="", flush=True)
        print("\n> ", end="", flush=True)
    print()


def check():
    import torch
    import transformers

    torch.manual_seed(0)
    letters = {letter: number for number, letter in enumerate("abcdefghijklmnopqrstuvwxyz?.")}
    tokenizer = Tokenizer(models.BPE(letters, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Whitespace(), decoders.Fuse()
    sizes = {"vocab_size": len(letters), "hidden_size": 64, "intermediate_size": 128}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, initializer_range=0.2, **sizes, **heads)
    model = transformers.LlamaForCausalLM(config).eval()
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), model, tokenizer, "{{ messages | join('.', 'content') }}", None, 32, 8)
        command = [sys.executable, __file__, "chat", folder]
        printed = subprocess.check_output(command, input="how are you?\n", text=True)
    print(printed)
    tokens = tokenizer.encode("how are you?" + printed.split()[1]).ids
    logits = model(torch.tensor([tokens]), use_cache=False).logits[0, 9:-1]
    # Narrow weights may prefer another of two tokens that are almost as likely.
    chosen = logits[range(22), tokens[10:]]
    assert (logits.amax(-1) - chosen).max() < 0.1 * logits.std()


if __name__ == "__main__":
    command, *arguments = sys.argv[1:] or ["check"]
    if command not in ("save", "chat", "check"):
        sys.exit(__doc__)
    globals()[command](*arguments)
