"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from unbundle.spec.errors import UnbundleError

FILE = click.Path(path_type=Path)

books_argument = click.argument("books_path", metavar="BOOKS", type=FILE)
books_arguments = click.argument(
    "books_paths", metavar="BOOKS...", type=FILE, nargs=-1, required=True
)
bits_option = click.option(
    "--bits",
    type=click.Choice(["xor", "xnor"]),
    help="The operator that binds 0/1 input: xor if 1 means -1 (torchhd), xnor if it means +1.",
)
model_option = click.option(
    "--model",
    type=click.Choice(["map", "fhrr", "hrr", "blocks", "tensor"]),
    help="How codewords bind, if they are not bipolar and their file does not say.",
)
device_option = click.option(
    "--device",
    multiple=True,
    default=["model"],
    show_default=True,
    callback=lambda _ctx, _option, names: names[0] if len(names) == 1 else list(names),
    help="model, sim, a serial port or a pyserial URL. Repeat it to share the work.",
)


def _sizes(_ctx: click.Context, _option: click.Parameter, text: str) -> dict[str, int]:
    sizes = {}
    for factor, item in enumerate(text.split(",")):
        name, _, size = item.strip().rpartition("=")
        name = name or f"f{factor}"
        if not size.isdecimal() or name in sizes:
            raise click.BadParameter("write 110,110 or, with distinct names, colour=8,shape=5")
        sizes[name] = int(size)
    return sizes


sizes_option = click.option(
    "--sizes",
    required=True,
    callback=_sizes,
    help="Codewords in each codebook: 110,110 or colour=8,shape=5.",
)


def _delimiter(_ctx: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    text = "\t" if text in ("tab", r"\t") else text
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise click.BadParameter("give one character, or 'tab'")
    return text


def csv_options(command: Callable[..., Any]) -> Callable[..., Any]:
    encoding = click.option("--encoding", help="Of CSV input.  [default: UTF-8]")
    delimiter = click.option(
        "--delimiter", callback=_delimiter, help="Of CSV input.  [default: detected]"
    )
    return encoding(delimiter(command))


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """How to read the user's files, gathered into `reading`: the keywords of `Codebooks.load`."""

    @bits_option
    @click.option("--packed", is_flag=True, help="Bits lie in integers, as by numpy.packbits.")
    @click.option(
        "--low-first", is_flag=True, help="Element 0 is the lowest bit of a packed or written word."
    )
    @model_option
    @csv_options
    @wraps(command)
    def gathered(packed: bool, low_first: bool, **options: Any) -> Any:
        reading = {name: options.pop(name) for name in ("bits", "model", "encoding", "delimiter")}
        return command(reading=reading | {"packed": "little" if low_first else packed}, **options)

    return gathered


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy an input."""
    if output.is_dir() or not output.parent.is_dir():
        raise UnbundleError(f"cannot write {output}; name a file in a directory that exists")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UnbundleError(f"{output} is also an input and would be lost; name another output")
