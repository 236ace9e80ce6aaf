"""Whisper as one program with two entry points: `listen` once, and then `write` each token.

`listen` leaves the audio's keys and values in the program's state. `write` reads them, and keeps
those of the text there too. To transcribe up to 30 seconds of English from a WAV file:

    espeak-ng -w speech.wav "The quick brown fox jumps over the lazy dog."
    python transcribe_speech.py speech.wav

Without arguments this checks a tiny random model against eager PyTorch.
"""

import sys

import numpy as np
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

import torchsmelt

MODEL = "openai/whisper-tiny"


class Whisper(torch.nn.Module):
    """The model's own layers, around caches that are buffers."""

    def __init__(self, model):
        super().__init__()
        self.model, config = model, model.config
        self.heads = config.decoder_attention_heads
        lengths = {"audio": config.max_source_positions, "text": config.max_target_positions}
        self.caches = torch.nn.ModuleList(torch.nn.Module() for _ in range(config.decoder_layers))
        for cache in self.caches:
            for kind, length in lengths.items():
                shape = 1, self.heads, length, config.d_model // self.heads
                cache.register_buffer(f"{kind}_keys", torch.zeros(shape))
                cache.register_buffer(f"{kind}_values", torch.zeros(shape))

    def listen(self, features):
        audio = self.model.model.encoder(features).last_hidden_state
        for layer, cache in zip(self.model.model.decoder.layers, self.caches, strict=True):
            cache.audio_keys.copy_(self.split(layer.encoder_attn.k_proj(audio)))
            cache.audio_values.copy_(self.split(layer.encoder_attn.v_proj(audio)))

    def write(self, token, position):
        """The logits of the token that follows this one."""
        decoder = self.model.model.decoder
        x = (decoder.embed_tokens(token) + decoder.embed_positions.weight[position])[None]
        is_written = torch.arange(self.model.config.max_target_positions)[None] <= position
        for layer, cache in zip(decoder.layers, self.caches, strict=True):
            normed = layer.self_attn_layer_norm(x)
            cache.text_keys.index_copy_(2, position, self.split(layer.self_attn.k_proj(normed)))
            cache.text_values.index_copy_(2, position, self.split(layer.self_attn.v_proj(normed)))
            x = x + self.attend(
                layer.self_attn, normed, cache.text_keys, cache.text_values, is_written
            )
            normed = layer.encoder_attn_layer_norm(x)
            x = x + self.attend(layer.encoder_attn, normed, cache.audio_keys, cache.audio_values)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return self.model.proj_out(decoder.layer_norm(x))[0, 0]

    def split(self, x):
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def attend(self, attention, x, keys, values, mask=None):
        mixed = scaled_dot_product_attention(self.split(attention.q_proj(x)), keys, values, mask)
        return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def compile_whisper(model):
    whisper, config = Whisper(model), model.config
    examples = {
        "listen": (torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions),),
        "write": (torch.tensor([0]), torch.tensor([0])),
    }
    exported = {}
    for name, arguments in examples.items():
        whisper.forward = getattr(whisper, name)  # torch.export traces only `forward`.
        exported[name] = torch.export.export(whisper, arguments)
    return torchsmelt.compile(exported)


def transcribe(programs, features, prompt, end, limit):
    programs["listen"](features)
    tokens = list(prompt)
    for position in range(limit - 1):
        logits = programs["write"](np.array([tokens[position]]), np.array([position]))
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
            if tokens[-1] == end:
                break
    return tokens


def read_speech(path, rate):
    """One channel at this rate, with a peak of one."""
    from scipy import io, signal

    own_rate, samples = io.wavfile.read(path)
    mono = samples.reshape(len(samples), -1).mean(1)
    mono = signal.resample_poly(mono - mono.mean(), rate, own_rate)
    return mono / (np.abs(mono).max() or 1)


def main(path):
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    extractor, tokenizer = processor.feature_extractor, processor.tokenizer
    speech = read_speech(path, rate := extractor.sampling_rate)
    if len(speech) > extractor.n_samples:
        sys.exit(f"{path} is longer than the {extractor.chunk_length} seconds that Whisper takes")
    features = extractor(speech, sampling_rate=rate, return_tensors="np").input_features
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    tokenizer.set_prefix_tokens(language="en", task="transcribe", predict_timestamps=False)
    prompt, limit = tokenizer.prefix_tokens, model.config.max_target_positions
    tokens = transcribe(compile_whisper(model), features, prompt, tokenizer.eos_token_id, limit)
    print(tokenizer.decode(tokens, skip_special_tokens=True).strip())


def check():
    torch.manual_seed(0)
    stacks = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
    }
    sizes = {"d_model": 16, "max_source_positions": 20, "max_target_positions": 12}
    words = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    config = transformers.WhisperConfig(vocab_size=64, init_std=0.5, **stacks, **sizes, **words)
    model, features = transformers.WhisperForConditionalGeneration(config), torch.randn(1, 80, 40)
    tokens = transcribe(compile_whisper(model.eval()), features, [2, 3], None, 12)
    logits = model(features, decoder_input_ids=torch.tensor([tokens])).logits
    print(tokens)
    assert tokens[2:] == logits[0, 1:-1].argmax(-1).tolist()


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else check()
