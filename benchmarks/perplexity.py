"""What narrow numbers cost a pretrained language model, in predicting real text."""

from collections.abc import Iterator
from pydoc_data.topics import topics

import torch
import transformers
from models import FirstOutput

import torchsmelt

MODEL = "distilbert/distilgpt2"
_LENGTH, _CALIBRATION_PIECES, _PIECES = 128, 8, 48


def rows() -> Iterator[list[str]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    # The language reference that comes with Python.
    words = " ".join(topics[name] for name in sorted(topics)).split()
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(" ".join(words), verbose=False)
    pieces = torch.tensor([tokens.input_ids]).split(_LENGTH, 1)[:-1]
    chosen = pieces[:: len(pieces) // (_CALIBRATION_PIECES + _PIECES)]
    calibration, trials = list(chosen[:_CALIBRATION_PIECES]), chosen[-_PIECES:]
    exported = torch.export.export(FirstOutput(model, "input_ids", use_cache=False), trials[:1])
    yield ["keywords", "perplexity", "next token right", "weights, MiB"]
    for label, keywords in {
        "none": {},
        '`precision="bf16"`': {"precision": "bf16"},
        '`precision="int8"`': {"precision": "int8"},
        "the same, with calibration": {"precision": "int8", "calibration": calibration},
        "`weight_bits=8`": {"weight_bits": 8},
        "`weight_bits=4`": {"weight_bits": 4},
        "the same, with calibration ": {"weight_bits": 4, "calibration": calibration},
    }.items():
        program, losses, hits = torchsmelt.compile(exported, cache_dir=False, **keywords), [], []
        for piece in trials:
            logits, following = program(piece)[0, :-1], piece[0, 1:]
            losses.append(torch.nn.functional.cross_entropy(logits, following))
            hits.append((logits.argmax(-1) == following).float().mean())
        loss, share = (float(torch.stack(each).mean()) for each in (losses, hits))
        size = program.memory.weight_bytes >> 20
        yield [label.strip(), f"{torch.e**loss:.1f}", f"{share:.1%}", str(size)]
