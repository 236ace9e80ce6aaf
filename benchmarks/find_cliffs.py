"""Time the workloads whose `subject.name` contains one of the WORDS, or all of them."""

import warnings

import click
from cliffs.runner import measure, subjects, summary


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
def main(words: tuple[str, ...]) -> None:
    warnings.simplefilter("ignore")
    speeds = {}
    for subject, workloads in subjects().items():
        for name, workload in workloads.items():
            title = f"{subject}.{name}"
            if any(word in title for word in words or [""]):
                eager, ours = measure(workload)
                speeds[title] = eager / ours
                times = f"eager {eager * 1e3:7.2f} ms  ours {ours * 1e3:7.2f} ms"
                click.echo(f"{title:40} {times} {eager / ours:6.2f}x")
    if not speeds:
        raise click.UsageError(f"no workload's name contains {' or '.join(words)}")
    click.echo("{} {}: {} eager's speed; the worst is {}".format(*summary("all", speeds)))


if __name__ == "__main__":
    main()
