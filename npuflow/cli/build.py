from pathlib import Path
from typing import Annotated, Any

import typer

import npuflow
from npuflow.cli.flags import Json, argument, option, parse_size_flag, with_gates, with_settings
from npuflow.cli.output import last_screen, progress_display
from npuflow.judge.gates import Gates
from npuflow.options import RunOptions


@with_gates
@with_settings(RunOptions)
def command(
    gates: Gates,
    config: Annotated[Path, argument("CONFIG", "A YAML file that lists the models, chips and gates.")],
    out: Annotated[Path, option("DIR", "The output folder.", "--out", "-o")] = Path("dist"),
    only: Annotated[
        list[str] | None, option("PATTERN", "Build only these jobs: NAME, TARGET or NAME:TARGET. * matches anything.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and what is cached.")] = False,
    baseline: Annotated[
        Path | None, option("DIR", "The folder of an earlier build. A job fails if it got worse.")
    ] = None,
    jobs: Annotated[
        int | None, option("N", "Run this many jobs at once, if cores and memory allow.", "--jobs", "-j")
    ] = None,
    memory_budget: Annotated[str | None, option("SIZE", "Memory for all jobs; by default what is free.")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run the jobs on this Dask cluster.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Build the models of a config for each chip, and check them against its limits."""
    from npuflow.render.terminal.build import show_build

    with progress_display() as progress:
        manifest = npuflow.build(
            config,
            out,
            only=only or (),
            dry_run=dry_run,
            baseline=baseline,
            jobs=jobs,
            memory_budget=parse_size_flag("--memory-budget", memory_budget) if memory_budget else None,
            scheduler=scheduler,
            gates=gates.model_dump(exclude_unset=True),
            progress=progress,
            **flags,
        )
    with last_screen(manifest, as_json, 0 if manifest.passed else 1) as screen:
        show_build(screen, manifest, None if dry_run else out)
