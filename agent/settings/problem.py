"""What the settings linter reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """An error is a policy that does not do what it says. A warning is a risky choice that may be meant."""

    code: str
    key: str
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.key}: {self.message}" if self.key else self.message
