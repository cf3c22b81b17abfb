"""The `bmjax` command. A subcommand's module is imported when it runs, so that help is instant."""

import argparse
import csv
import io
import os
import signal
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence
from decimal import Decimal
from pkgutil import resolve_name
from typing import Any, NoReturn

import bmjax

READING_FLAGS = ("separator", "encoding", "decimal", "header", "missing", "sheet")
PHASES = {"figures": "drawing", "evaluate": "evaluating", "score": "scoring", "solve": "reading"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < float("inf"):
        raise ArgumentTypeError(f"must be a number above 0: {text!r}")
    return number


def finite(text: str) -> Decimal:
    if not abs(float(text)) < float("inf"):
        raise ArgumentTypeError(f"must be a finite number: {text!r}")
    return Decimal(text)


def word_list(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in next(csv.reader([text])))


def add_pairs(command: Parser, flag: str, example: str, split: Callable, **options: Any) -> None:
    """A flag that may be repeated, whose value `split` divides at an equals sign."""

    def pair(text: str) -> tuple[str, str]:
        name, sign, value = split(text, "=")
        if not sign:
            raise ArgumentTypeError(f"must be {options['metavar']}, such as {example}: {text!r}")
        return name.strip(), value.strip()

    command.add_argument(flag, type=pair, action="append", **options)


def add_count(command: Any, flag: str, minimum: int, **options: Any) -> None:
    """A flag that takes a whole number."""

    def whole_number(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) < 2**32:
            raise ArgumentTypeError(f"must be a whole number, at least {minimum}: {text!r}")
        return int(text)

    command.add_argument(flag, type=whole_number, metavar="N", **options)


def add_reading_flags(command: Parser) -> None:
    group = command.add_argument_group("reading a table; by default as the file shows")
    group.add_argument("--separator", metavar="MARK", help="one character, or tab")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1250")
    group.add_argument("--decimal", metavar="MARK", help=". or ,")
    group.add_argument("--header", action=argparse.BooleanOptionalAction)
    group.add_argument(
        "--missing",
        type=word_list,
        metavar="A,B",
        help="what marks an unknown cell besides a blank, in place of ?, NA, N/A, NaN and null",
    )
    group.add_argument(
        "--sheet", metavar="NAME", help="of a workbook, in place of the largest visible"
    )


def parser() -> Parser:
    """A command's flags arrive as keywords of the function NAME in `commands/NAME.py`."""
    root = Parser(prog="bmjax", description="Boltzmann machines in JAX.")
    root.add_argument("--version", action="version", version=f"bmjax {bmjax.__version__}")
    commands = root.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, summary: str, **positionals: str) -> Parser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        for positional, metavar in positionals.items():
            subparser.add_argument(positional, metavar=metavar)
        return subparser

    command("train", "learn, and write a run folder (takes Hydra overrides)")

    folder, model = {"folder": "RUN_OR_SWEEP_FOLDER"}, {"model": "MODEL"}
    resume = command("resume", "go on with a run or a sweep that was stopped", **folder)
    resume.add_argument(
        "--here", action="store_true", help="run a sweep's jobs in turn, and not by its launcher"
    )

    figures = command("figures", "draw the figures of a run or a sweep again", **folder)
    figures.add_argument("--key", help="compare a sweep along this key alone")
    figures.add_argument("--metric", help="compare this column of a sweep's results.csv")
    text = "first measure the snapshots' likelihoods and mixing times, which needs the data"
    figures.add_argument("--course", action="store_true", help=text)

    data = model | {"data": "DATA"}
    evaluate = command("evaluate", "the log-likelihood of a table or an alignment", **data)
    evaluate.add_argument("--method", choices=("auto", "exact", "estimate"), default="auto")
    add_count(evaluate, "--chains", 8, default=256, help="of AIS")
    add_count(evaluate, "--steps", 1, help="of AIS; by default as its weights need")
    evaluate.add_argument(
        "--effort", type=float, default=1.0, help="scales the most work that AIS may take"
    )

    sample = command("sample", "draw rows from a model", **model)
    add_count(sample, "-n", 1, dest="count", required=True)
    sample.add_argument("--inputs", help="for an input-output model: a table of inputs, in turn")
    text = "hold a column; 10=GLGF holds four of a sequence. Repeat it for more"
    names = {"dest": "fixed", "metavar": "COLUMN=VALUE"}
    add_pairs(sample, "--fix", "10=A", str.partition, help=text, **names)

    score = command("score", "each row's energy and log-likelihood, or a row's mutations", **data)
    score.add_argument("--mutations", action="store_true", help="score each single change to a row")
    text = "score the mutants in this list or table, such as A23G or A23G:L30P"
    score.add_argument("--mutants", metavar="FILE", help=text)
    score.add_argument(
        "--row", metavar="NAME", help="or its number; by default the first is changed"
    )
    score.add_argument("--effort", type=positive, default=1.0, help="scales the work of AIS")

    export = command("export", "write a pairwise model as adabmDCA's J and h lines", **model)

    complete = command("complete", "fill in the unknown cells of a table", table="TABLE")
    complete.add_argument("--model", help="use this model, in place of learning from the table")
    complete.add_argument("--save-model", metavar="FILE", help="also write what was learned")
    complete.add_argument(
        "--probabilities", metavar="FILE", help="also write each filled cell's probability"
    )
    text = "also write N random completions, numbered beside OUT, for multiple imputation"
    add_count(complete, "--draws", 0, default=0, help=text)
    text = "read a column, by name or number, as category or number, or keep it as it is"
    names = {"dest": "types", "metavar": "COLUMN=KIND"}
    add_pairs(complete, "--type", "age=number", str.rpartition, help=text, **names)
    complete.add_argument(
        "--inputs", type=word_list, metavar="A,B", help="columns that only predict the others"
    )

    solve = command("solve", "the best solution of a max-cut, QUBO, Ising or SAT file", file="FILE")
    solve.add_argument(
        "--format",
        type=str.lower,
        metavar="{maxcut,qubo,binary,spin,mqlib,bq,edges,...}",
        help="how to read FILE; by default as the file shows",
    )
    solve.add_argument("--maximize", action="store_true", help="seek the largest objective")
    solve.add_argument("--target", type=finite, metavar="VALUE", help="stop once it is reached")
    add_count(solve, "--problem", 1, dest="number", default=1, help="of an OR-Library file")
    length = solve.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, metavar="S", help="for the search (default 10)")
    add_count(length, "--cycles", 1, help="in place of a time")
    add_count(solve, "--chains", 1)

    for seeded in (evaluate, sample, score, complete, solve):
        add_count(seeded, "--seed", 0, default=0)
    for printer in (evaluate, solve):
        printer.add_argument("--json", dest="as_json", action="store_true", help="print one object")
    for writer in (sample, score, export, complete):
        writer.add_argument("-o", "--output", required=True, metavar="OUT")
        protected = "TABLE, earlier draws, " if writer is complete else ""
        protected += "a model or a read-only file"
        writer.add_argument("--overwrite", action="store_true", help=f"may replace {protected}")
    for sampler, cycles in ((sample, 1000), (complete, None)):
        add_count(sampler, "--cycles", 4, default=cycles, help="the least length of each anneal")
        sampler.add_argument("--effort", type=positive, default=1.0, help="scales the work allowed")
        sampler.add_argument(
            "--unsettled", action="store_true", help="answer even if the chains did not settle"
        )
    for reader in (evaluate, sample, score, complete):
        add_reading_flags(reader)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Without `arguments` it is the process's own program, and Ctrl-C ends the process.
    """
    # A shell starts its background jobs with Ctrl-C ignored, and that must stand.
    handles_ctrl_c = arguments is None and signal.getsignal(signal.SIGINT) != signal.SIG_IGN
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments:
        parser().print_help()
        return 0
    if arguments[0] == "train":  # Hydra parses the rest.
        options: dict[str, Any] = {"command": "train", "arguments": arguments[1:]}
    else:
        options = vars(parser().parse_args(arguments))
    if "separator" in options:
        options["reading"] = {name: options.pop(name) for name in READING_FLAGS}

    from . import hardware, hosts, messages
    from .reports.progress import phase

    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal's encoding may lack a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    command = options.pop("command")
    try:
        if handles_ctrl_c:
            signal.signal(signal.SIGINT, messages.exit_at_once)
        hardware.use_compilation_cache()
        with phase("starting"):
            run = resolve_name(f"bmjax.experiments.commands.{command}:{command}")
        if handles_ctrl_c and command in ("train", "resume"):
            # These have workers to stop and a W&B run to close, so the stack must unwind.
            signal.signal(signal.SIGINT, signal.default_int_handler)
        with (
            phase(PHASES.get(command, "working")),
            hosts.join_processes(options) as host_options,
            messages.warnings_as_lines(),
        ):
            run(**host_options)
    except messages.Interrupted as stop:
        messages.note(stop.message)
        return stop.status
    except KeyboardInterrupt:
        if handles_ctrl_c:
            messages.exit_at_once()
        messages.note("interrupted")
        return messages.CTRL_C_STATUS
    except Exception as error:
        if not messages.is_mistake(error) or os.environ.get("BMJAX_TRACEBACK"):
            raise
        messages.note(f"error: {messages.cause(error)}")
        return 1
    return 0
