"""Small models of the common families match eager."""

import pytest
import torch
import transformers
from exporting import assert_same, check, compiled
from torch import nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_decoder_with_rotary_embeddings():
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    sizes = {0: torch.export.Dim("batch", min=1), 1: torch.export.Dim("length", min=1)}
    program = compiled(model, torch.randint(50, (2, 5)), dynamic=(sizes,))
    for shape in ((1, 1), (3, 19)):
        tokens = torch.randint(50, shape)
        assert_same(program(tokens).logits, model(tokens).logits.detach())


def test_encoder_decoder():
    config = transformers.T5Config(
        vocab_size=50, d_model=16, d_kv=4, d_ff=24, num_layers=1, num_heads=4, use_cache=False
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    check(model, torch.randint(50, (2, 7)), mask, torch.randint(50, (2, 3)))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 12, num_layers=2, bidirectional=True, batch_first=True)
        self.classify = nn.Linear(24, 5)

    def forward(self, tokens):
        outputs, state = self.lstm(self.embed(tokens))
        return self.classify(outputs).log_softmax(-1), state


def test_lstm():
    check(Tagger().eval(), torch.randint(20, (3, 6)))


def block(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")
    return nn.Sequential(convolution, nn.GroupNorm(2, outputs), nn.SiLU(inplace=True))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(3, 4), block(4, 8), block(8, 16)])
        self.grow = nn.ModuleList(
            [nn.ConvTranspose2d(16, 8, 2, stride=2), nn.Upsample(scale_factor=2, mode="bilinear")]
        )
        self.up = nn.ModuleList([block(16, 8), block(12, 2)])

    def forward(self, x):
        skips = []
        for layer in self.down:
            skips.append(layer(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = skips.pop()
        for grow, layer in zip(self.grow, self.up, strict=True):
            x = layer(torch.cat([grow(x), skips.pop()], 1))
        return x


def test_unet():
    check(UNet().eval(), torch.randn(2, 3, 16, 12))
