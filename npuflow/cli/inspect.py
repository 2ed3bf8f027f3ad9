from pathlib import Path
from typing import Annotated

import npuflow
from npuflow.cli.flags import Json, Verbose, argument, with_gates
from npuflow.cli.output import finish_report, gates_hold
from npuflow.judge.gates import Gates, apply_gates


@with_gates
def command(
    gates: Gates,
    nef: Annotated[Path, argument("NEF", "A .nef file, which is a model compiled for the device.")],
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Show what is in a NEF, and whether it will load."""
    report = apply_gates(npuflow.inspect(nef), gates)
    finish_report(report, as_json, verbose, gates_hold(report))
