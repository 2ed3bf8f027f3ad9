"""The settings that each stage reads. The cache key is made from these, so no list of settings is kept by hand."""

from npuflow.options import (
    CalibrationOptions,
    GoalOptions,
    GraphOptions,
    NefOptions,
    PrecisionOptions,
    QuantizeOptions,
    ScoreOptions,
    Settings,
)

STAGE_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "prepare": (GraphOptions,),
    "calibrate": (CalibrationOptions,),
    "score": (ScoreOptions,),
    "auto": (GoalOptions,),
    "simulator": (PrecisionOptions, QuantizeOptions),
    "toolchain": (PrecisionOptions, QuantizeOptions, NefOptions),
}
_BACKENDS = ("simulator", "toolchain")

NOT_IN_THE_KEY = {
    "backend": "The key has the toolchain's digest, or none for the simulator.",
    "image": "The key has the toolchain's digest.",
    "toolchain_python": "The key has the toolchain's digest.",
    "pull": "It only fetches the image.",
    "timeout": "It can only fail a run, and failures are not stored.",
    "memory": "It can only fail a run, and failures are not stored.",
    "threads": "It changes only how long quantizing takes.",
    "max_drop": "It is a gate, which judges a cached result afresh. As the aim of `auto` it is in the key.",
    "cache": "It turns the key off.",
    "key_file": "An encrypted NEF is never stored, and a key without encryption is refused.",
    "key_material": "An encrypted NEF is never stored, and a key without encryption is refused.",
}
"""Settings that cannot change a stored result, each with the reason."""


def settings_read(backend: str) -> set[str]:
    """The settings that the stages of a build on this backend read, and that can change its result."""
    stages = [name for name in STAGE_SETTINGS if name == backend or name not in _BACKENDS]
    return {key for name in stages for group in STAGE_SETTINGS[name] for key in group.model_fields} - set(
        NOT_IN_THE_KEY
    )
