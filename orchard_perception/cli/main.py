"""The entry point."""

import sys

import typer

from orchard_perception.cli import (
    doctor,
    evaluate,
    export,
    label,
    prepare,
    run,
    simulate,
    survey,
    train,
    up,
)
from orchard_perception.records.errors import OrchardError
from orchard_perception.records.interrupts import interrupt_on_signals
from orchard_perception.records.process import keep_freed_memory

app = typer.Typer(
    help="Fruit and their 3D positions from colour and depth; trees and fields from the air.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    up.up,
    survey.survey,
    doctor.doctor,
    label.label,
    train.train,
    evaluate.evaluate,
    export.export,
    simulate.simulate,
    prepare.prepare,
):
    app.command()(command)


def main() -> None:
    keep_freed_memory()
    interrupt_on_signals()
    try:
        app(prog_name="orchard")
    except OrchardError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error}; check the path, its permissions and the free space")


if __name__ == "__main__":
    main()
