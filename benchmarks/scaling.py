"""Compile each kind of program at one and at ten times its size, and show how the times grow."""

import gc
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import click
import torch
from cliffs.runner import Call
from torch import nn, randn
from torch.export import Dim
from torch.utils._pytree import tree_map_only

import torchsmelt

SIZE, GROWTH = 20, 10
WIDTH = 256


class Example(NamedTuple):
    function: Callable
    arguments: tuple
    dynamic: tuple | None = None


def row_writes(count: int) -> Example:
    def fill(x: torch.Tensor) -> torch.Tensor:
        y = torch.zeros_like(x)
        for i in range(count):
            y[i] = x[i] * 2 + i
        return y

    return Example(fill, (randn(count, WIDTH),))


def column_writes(count: int) -> Example:
    def accumulate(x: torch.Tensor) -> None:
        for i in range(1, count):
            x[:, i] += x[:, i - 1]

    return Example(accumulate, (randn(WIDTH, count),))


def dynamic_column_writes(count: int) -> Example:
    return column_writes(count)._replace(dynamic=({0: Dim("rows")},))


def diagonal_writes(count: int) -> Example:
    def scale(x: torch.Tensor) -> None:
        for i in range(count):
            x[i].diagonal().mul_(-1)

    return Example(scale, (randn(count, 32, 32),))


def indexed_writes(count: int) -> Example:
    def append(cache: torch.Tensor, row: torch.Tensor, place: torch.Tensor) -> torch.Tensor:
        for layer in range(count):
            cache[layer].index_copy_(1, place, row)
            row = row + cache[layer, :, :1]
        return row

    return Example(append, (randn(count, 4, 16, 64), randn(4, 1, 64), torch.tensor([3])))


def swaps(count: int) -> Example:
    def reverse(x: torch.Tensor) -> None:
        for i in range(count):
            x[i], x[-1 - i] = x[-1 - i].clone(), x[i].clone()

    return Example(reverse, (randn(2 * count, WIDTH),))


def writes_to_pieces(count: int) -> Example:
    def negate(x: torch.Tensor) -> None:
        for piece in x.split(2):
            piece.neg_()

    return Example(negate, (randn(2 * count, WIDTH),))


def static_stack(count: int) -> Example:
    return Example(lambda *xs: torch.stack(xs, 1), tuple(randn(4, WIDTH) for _ in range(count)))


def dynamic_cat(count: int, dim: int = 0) -> Example:
    pieces = tuple(randn(3 + i % 5, WIDTH).movedim(0, dim).contiguous() for i in range(count))
    dynamic = tuple({dim: Dim(f"n{i}")} for i in range(count))
    return Example(lambda *xs: torch.cat(xs, dim), pieces, dynamic)


def elementwise_chain(count: int) -> Example:
    def iterate(x: torch.Tensor) -> torch.Tensor:
        for _ in range(count):
            x = x + x.tanh() / 8
        return x

    return Example(iterate, (randn(8, WIDTH),))


def layers(count: int) -> Example:
    blocks = (nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU()) for _ in range(count))
    return Example(nn.Sequential(*blocks), (randn(8, 64),))


def results(count: int) -> Example:
    return Example(lambda x: [row.exp() for row in x.unbind()], (randn(count, WIDTH),))


KINDS: dict[str, Callable[[int], Example]] = {
    "writes to rows of a result": row_writes,
    "writes to columns of an argument": column_writes,
    "writes to dynamic columns": dynamic_column_writes,
    "writes to diagonals": diagonal_writes,
    "indexed writes through a view": indexed_writes,
    "swaps of rows": swaps,
    "writes to the pieces of a split": writes_to_pieces,
    "stack of static pieces": static_stack,
    "cat of dynamic rows": dynamic_cat,
    "cat of dynamic columns": lambda count: dynamic_cat(count, 1),
    "elementwise ops": elementwise_chain,
    "layers": layers,
    "results": results,
}


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = run()
    return time.process_time() - start, result


@torch.no_grad()
def measure(example: Example) -> tuple[float, float]:
    """The CPU seconds to compile the exported program, and to run it. It must agree with eager."""
    module, dynamic = Call(example.function), example.dynamic and (example.dynamic,)
    exported = torch.export.export(module, example.arguments, dynamic_shapes=dynamic)
    gc.collect()
    compiling, program = _timed(lambda: torchsmelt.compile(exported, threads=1, cache_dir=False))
    ours, theirs = (tree_map_only(torch.Tensor, torch.clone, example.arguments) for _ in range(2))
    outcomes = (program(*ours), ours), (module(*theirs), theirs)
    torch.testing.assert_close(*outcomes, rtol=1e-3, atol=1e-3)
    return compiling, min(_timed(lambda: program(*ours))[0] for _ in range(10))


def rows(words: Sequence[str] = ("",), size: int = SIZE) -> Iterator[list[str]]:
    large = size * GROWTH
    yield ["program", f"s to compile {size}", f"s to compile {large}", "ratio", "ratio of calls"]
    measure(row_writes(2))  # The first compile also loads the compiler.
    for name, kind in KINDS.items():
        if any(word in name for word in words):
            (few, quick), (many, slow) = measure(kind(size)), measure(kind(large))
            yield [name, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}", f"{slow / quick:.1f}"]


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--size", default=SIZE, help="How many writes, pieces or layers the smaller has.")
def main(words: tuple[str, ...], size: int) -> None:
    warnings.simplefilter("ignore")
    for name, *figures in rows(words or ("",), size):
        click.echo(f"{name:34}" + "".join(f"{figure:>18}" for figure in figures))


if __name__ == "__main__":
    main()
