"""`rsa-caption game`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsa_caption.errors import InputError, check_choice
from rsa_caption.io.outputs import show

MAX_CELLS = 10**7  # over all the tables

log = logging.getLogger(__name__)


def game(
    file: Annotated[Path, Argument(help="A table: referents in rows, messages in columns.")],
    start: Annotated[str, Option(help="Who is literal: speaker or listener.")] = "speaker",
    depth: Annotated[int, Option(help="How many rounds of reasoning to add.")] = 1,
    rationality: Annotated[float, Option(help="How strongly speakers prefer the best.")] = 1.0,
    format_: Annotated[str, Option("--format", help="table or jsonl.")] = "table",
) -> None:
    """Solve a reference game that you typed as a table.

    Examples:
        rsa-caption game faces.csv
        rsa-caption game faces.csv --start listener --depth 2

    It shows what each speaker says, and what each listener picks.
    """
    check_choice("--format", format_.lower(), ("table", "jsonl"))

    from rsa_caption.attributes.games import read_game

    typed = read_game(file)
    if len(typed.referents) * len(typed.messages) * (2 * depth + 1) > MAX_CELLS:
        raise InputError(f"the tables would have over {MAX_CELLS:,} cells: lower --depth")

    from rsa_caption.attributes.results import write_agents
    from rsa_caption.attributes.tabular import solve

    agents = solve(**typed._asdict(), rationality=rationality, depth=depth, start=start.lower())
    for name, column in zip(typed.messages, zip(*typed.lexicon, strict=True), strict=True):
        if not any(column):
            log.warning("note: the message %r is true of nothing", name)
    for name, row in zip(typed.referents, typed.lexicon, strict=True):
        if not any(row):
            log.warning("note: no message is true of %r", name)
    if format_.lower() == "jsonl":
        write_agents(agents.values())
    else:
        show("\n\n".join(map(str, agents.values())))
