"""Tiny `transformers` models, called with their defaults, train and generate with torch.compile."""

import copy

import pytest
import torch
import transformers
from compiling import SEED

DECODER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
DECODER |= {"num_attention_heads": 2, "initializer_range": 0.2}
GROUPED = DECODER | {"num_key_value_heads": 1, "head_dim": 8}
SEQUENCES = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.2}
SEQUENCES |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
SEQUENCES |= {"encoder_ffn_dim": 24, "decoder_ffn_dim": 24}
MODELS = {
    "GPT2LMHeadModel": {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.2},
    "LlamaForCausalLM": GROUPED,
    "T5ForConditionalGeneration": {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1},
    "BartForConditionalGeneration": SEQUENCES,
    "BloomForCausalLM": {"hidden_size": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.2},
    "Gemma2ForCausalLM": GROUPED | {"num_hidden_layers": 2, "sliding_window": 4},
    "GPTNeoXForCausalLM": DECODER,
    "MambaForCausalLM": {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4},
    "MixtralForCausalLM": GROUPED | {"num_local_experts": 3},
    "Qwen3ForCausalLM": GROUPED,
}
ALWAYS_RUN = 2
TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
MASK = torch.tensor([[1] * 6, [0] * 2 + [1] * 4])

pytestmark = pytest.mark.filterwarnings("ignore")


def pytest_generate_tests(metafunc):
    whole = metafunc.config.getoption("--whole")
    metafunc.parametrize("name", list(MODELS)[: None if whole else ALWAYS_RUN])


@pytest.fixture
def models(name):
    """A model without dropout, and a copy of it whose `forward` is compiled."""
    torch.compiler.reset()
    torch.manual_seed(SEED)
    kind = getattr(transformers, name)
    eager = kind(kind.config_class(**MODELS[name], **TOKENS, decoder_start_token_id=1)).eval()
    compiled = copy.deepcopy(eager)
    compiled.forward = torch.compile(compiled.forward, backend="smelt")
    return compiled, eager


def test_training_follows_eager(models):
    tokens = torch.randint(3, 50, MASK.shape)

    def trained(model):
        optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
        for _ in range(3):
            optimizer.zero_grad()
            losses.append(model(tokens, attention_mask=MASK, labels=tokens).loss)
            losses[-1].backward()
            optimizer.step()
        return losses, model.state_dict()

    torch.testing.assert_close(*map(trained, models), rtol=1e-3, atol=1e-4)


def test_generation_follows_eager(models):
    prompt = torch.randint(3, 50, MASK.shape)

    def generated(model):
        lengths = {"min_new_tokens": 5, "max_new_tokens": 5}
        details = {"return_dict_in_generate": True, "output_logits": True}
        output = model.generate(prompt, attention_mask=MASK, do_sample=False, **lengths, **details)
        return output.sequences, output.logits

    torch.testing.assert_close(*map(generated, models), rtol=1e-3, atol=1e-4)
