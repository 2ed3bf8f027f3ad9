from enum import StrEnum
from typing import Annotated

from npuflow.basics.errors import InputError
from npuflow.basics.text import megabytes
from npuflow.cli.flags import Json, argument, option, parse_size_flag
from npuflow.cli.output import last_screen

_MOST_ROWS = 12


class Action(StrEnum):
    SHOW = "show"
    PRUNE = "prune"
    CLEAR = "clear"


def command(
    action: Annotated[
        Action, argument("|".join(Action), "List the cache, shrink it to --max-size, or empty it.")
    ] = Action.SHOW,
    max_size: Annotated[
        str | None, option("SIZE", "Drop the least recently used entries down to this, such as 5G.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the cache, or prune it to a size."""
    from npuflow.store.cache import Cache

    if action == Action.PRUNE and max_size is None:
        raise InputError("Say how much to keep, as in: npuflow cache prune --max-size 5G")
    limit = 0 if action == Action.CLEAR else None if max_size is None else parse_size_flag("--max-size", max_size)
    cache = Cache()
    state = cache.state(removed=[] if limit is None else cache.prune(limit))

    with last_screen(state, as_json) as screen:
        screen.paragraph("", f"{state.dir}: {len(state.entries)} entries, {megabytes(state.size_bytes)}")
        if latest := state.entries[::-1][:_MOST_ROWS]:
            rows = [(entry.label, entry.stage, megabytes(entry.size_bytes)) for entry in latest]
            screen.table(("Most recently used", "Stage", "Size"), rows, left=2)
        if limit is not None:
            freed = sum(entry.size_bytes for entry in state.removed)
            screen.paragraph("", f"Removed {len(state.removed)}, freeing {megabytes(freed)}.")
