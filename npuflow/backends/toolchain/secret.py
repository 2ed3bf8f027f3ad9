"""Encryption keys: read from a file or the environment, held in memory, and blanked out of all output."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from npuflow.basics.errors import InputError, file_errors
from npuflow.basics.text import read_text
from npuflow.request.models import check_key_is_used

KEY_VARIABLE = "NPUFLOW_ENCRYPTION_KEY"
MODES = {"custom": 1, "efuse": 2}
_MAX_MATERIAL_BYTES = 16_384


@dataclass(frozen=True)
class Secret:
    key: str = field(repr=False)
    material: bytes = field(default=b"", repr=False)

    def to_json(self) -> str:
        return json.dumps({"key": self.key, "material": self.material.hex()})

    def spellings(self) -> list[bytes]:
        digits = self.key.lower().removeprefix("0x")
        forms = {digits.encode(), digits.lstrip("0").encode(), str(int(digits, 16)).encode()}
        forms |= {self.material.strip(), self.material.hex().encode(), *self.material.split()}
        return sorted((form for form in forms if len(form) >= 4), key=len, reverse=True)


def load_secret(mode: int | None, key_file: Path | None, key_material: Path | None) -> Secret | None:
    """No message here may quote a key, not even a malformed one."""
    check_key_is_used(mode, key_file, key_material)
    if mode is None:
        return None
    key = (read_text(key_file) if key_file else os.environ.get(KEY_VARIABLE, "")).strip()
    if not key:
        raise InputError(f"Encryption needs a key. Put it in a file for --key-file, or in {KEY_VARIABLE}.")
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{4,128}", key):
        raise InputError(f"The key in {key_file or KEY_VARIABLE} is not 4 to 128 hex digits, with or without 0x.")
    if mode != MODES["custom"]:
        return Secret(key)
    if key_material is None:
        raise InputError("Custom encryption needs Kneron's key file too. Name it with --key-material.")
    with file_errors("read", key_material), key_material.open("rb") as file:
        material = file.read(_MAX_MATERIAL_BYTES + 1)
    if not 0 < len(material) <= _MAX_MATERIAL_BYTES:
        raise InputError(f"{key_material} should hold 1 to {_MAX_MATERIAL_BYTES:,} bytes of key.")
    return Secret(key, material)


class Redactor:
    """Blanks a secret out of a stream, even where it spans two chunks. Lengths do not change."""

    def __init__(self, secret: Secret | None) -> None:
        forms = secret.spellings() if secret else []
        self._pattern = re.compile(b"|".join(map(re.escape, forms)), re.IGNORECASE) if forms else None
        self._reach = len(forms[0]) if forms else 0
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        if self._pattern is None:
            return chunk
        data = self._held + chunk
        cut = max(0, len(data) - self._reach)
        # Hold back a whole match that reaches into the held part: it may be the start of a longer spelling.
        cut = next(
            (match.start() for match in self._pattern.finditer(data) if match.start() < cut < match.end()),
            cut,
        )
        self._held = data[cut:]
        return self.whole(data[:cut])

    def finish(self) -> bytes:
        held = self._held
        self._held = b""
        return self.whole(held)

    def whole(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda match: b"*" * len(match[0]), data) if self._pattern else data
