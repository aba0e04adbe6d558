"""Reasons to doubt an estimate, as text for people with a code for programs."""

from typing import Self


class Caveat(str):
    """A warning whose `code` names its kind, so that no program has to read its words."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        caveat = super().__new__(cls, text)
        caveat.code = code
        return caveat

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Caveat, (self.code, str(self))

    @classmethod
    def of(cls, warning: object, label: str = "") -> "Caveat":
        """Start a warning with a label. Plain text, such as a plug-in's, gets the code `other`."""
        return cls(getattr(warning, "code", "other"), f"{label}{warning}")
