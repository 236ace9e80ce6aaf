"""Capture a whole training step (forward, backward and SGD), and train with it in place."""

import copy
import tracemalloc

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import torchsmelt

RATE, STEPS, BATCH, FEATURES, CLASSES = 0.05, 200, 64, 16, 4

torch.manual_seed(0)
centres = torch.randn(CLASSES, FEATURES)
model = nn.Sequential(
    nn.Linear(FEATURES, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, CLASSES)
)
reference = copy.deepcopy(model)
optimizer = torch.optim.SGD(reference.parameters(), lr=RATE)


def batch():
    labels = torch.randint(CLASSES, (BATCH,))
    return centres[labels] + torch.randn(BATCH, FEATURES), labels


def step(weights, statistics, x, labels):
    """The weights and the batch-norm statistics are arguments, so updating them is visible."""
    leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
    logits = torch.func.functional_call(model, (leaves, statistics), x)
    loss = nn.functional.cross_entropy(logits, labels)
    gradients = torch.autograd.grad(loss, list(leaves.values()))
    for weight, gradient in zip(weights.values(), gradients, strict=True):
        weight.sub_(gradient, alpha=RATE)
    return loss.detach()


def eager_step(x, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(reference(x), labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


weights = {name: weight.detach() for name, weight in model.named_parameters()}
statistics = dict(model.named_buffers())
example = (weights, statistics, *batch())
# torch.export cannot see into autograd, so make_fx first writes the backward pass out as ops.
traced = make_fx(step, tracing_mode="fake")(*example)
train = torchsmelt.compile(torch.export.export(traced, example))

for number in range(STEPS):
    x, labels = batch()
    loss = train(weights, statistics, x, labels)
    torch.testing.assert_close(loss, eager_step(x, labels), rtol=1e-4, atol=1e-5)
    if number % 50 == 0 or number == STEPS - 1:
        print(f"step {number:3}: loss {loss:.4f}")

# The program has been writing to the model's own tensors.
torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-4)

tracemalloc.start()
for _ in range(STEPS):
    train(weights, statistics, x, labels)
kept, _ = tracemalloc.get_traced_memory()
print(f"arena: {train.memory.arena_bytes} bytes; kept after {STEPS} more steps: {kept} bytes")
assert kept < 16_000
