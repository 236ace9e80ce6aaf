"""Measure torchsmelt beside its peers, and write the tables and the chart of the manual."""

import logging
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import attention
import click
import decoding
import machine
import models
import perplexity
import precision
import scaling
import single_kernels
import torch
import training
import transformers
from cliffs import runner as cliffs

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"

Table = Iterable[list[str]]


def model_table(batch: int, write: bool) -> Table:
    measurements = {name: models.measure(name, batch) for name in models.MODELS}
    if write and batch == 1:
        draw_chart(measurements, "eager", PAGE.with_suffix(".svg"))
    return models.rows(measurements)


def precision_table(write: bool) -> Table:
    measurements = {name: precision.measure(name) for name in models.MODELS}
    if write:
        draw_chart(measurements, precision.BASELINE, PAGE.with_name("precision.svg"))
    return precision.rows(measurements)


SECTIONS: dict[str, Callable[[bool], Table]] = {
    "models": lambda write: model_table(1, write),
    "batch-8": lambda write: model_table(8, write),
    "precision": precision_table,
    "perplexity": lambda write: perplexity.rows(),
    "kernels": lambda write: single_kernels.rows(),
    "call": lambda write: single_kernels.call_rows(),
    "attention": lambda write: attention.rows(),
    "decoding": lambda write: decoding.rows(),
    "training": lambda write: training.rows(),
    "cliffs": lambda write: cliffs.rows(),
    "scaling": lambda write: scaling.rows(),
}


def markdown(table: Table) -> str:
    header, *body = table
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *body)]
    return "\n".join([*lines, "", f"Measured on {machine.description()}."])


def draw_chart(
    measurements: Mapping[str, models.Measurement | precision.Measurement],
    baseline: str,
    path: Path,
) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    engines = list(next(iter(measurements.values())).seconds)
    width = 0.8 / len(engines)
    for position, engine in enumerate(engines):
        speeds = [m.seconds[baseline] / m.seconds[engine] for m in measurements.values()]
        offsets = [model + position * width for model in range(len(speeds))]
        axes.bar(offsets, speeds, width, label=engine, align="edge")
    axes.set_xticks([model + 0.4 for model in range(len(measurements))], list(measurements))
    axes.set_ylabel(f"speed over {baseline}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=min(len(engines), 4), frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "torchsmelt"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--write", is_flag=True, help="Put the tables in docs/performance.md.")
def main(sections: tuple[str, ...], write: bool) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    for section in sections or SECTIONS:
        with torch.no_grad():
            table = markdown(SECTIONS[section](write))
        click.echo(f"{table}\n")
        if write:
            place = rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)"
            PAGE.write_text(re.sub(place, f"{table}\n", PAGE.read_text(), count=1, flags=re.S))


if __name__ == "__main__":
    main()
