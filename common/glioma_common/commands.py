"""What the two commands' options share."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
import typer.core

Health = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Serve the gRPC health service there.")
]
Settings = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The data's own names and codes, if not site.toml."),
]


def new_app(description: str) -> typer.Typer:
    # typer 0.20 escapes the brackets of plain help too, if it knows that rich is installed.
    typer.core.HAS_RICH = False
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def health_service(address: str | None) -> AbstractContextManager[object]:
    if not address:
        return nullcontext()
    from glioma_common.health import serving_health

    return serving_health(address)
