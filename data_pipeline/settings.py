"""Settings as dataclass fields that carry their help text and their allowed values."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from data_pipeline.errors import InputError

T = TypeVar("T")


def setting(
    default: T,
    description: str,
    *,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    choices: tuple[str, ...] = (),
    free: bool = False,
    kept: bool = False,
) -> T:
    """Declares a field of a `Settings` class.

    Args:
        default: Its value unless another is given. It also fixes the type.
        description: Shown by `--help`.
        minimum: Lowest allowed number.
        maximum: Highest allowed number.
        choices: Allowed strings; any if empty.
        free: Whether it may change between runs on one work folder, because the weights do not depend on it.
        kept: Whether a trained work folder's value replaces the default, which may differ between releases.
    """
    metadata = {"description": description, "range": (minimum, maximum), "choices": choices}
    return dataclasses.field(default=default, metadata=metadata | {"free": free, "kept": kept})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every configuration: checks each field against its declaration."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            (minimum, maximum), choices = field.metadata["range"], field.metadata["choices"]
            if choices and value not in choices:
                raise InputError(f"--{field.name} must be one of {', '.join(choices)}; got {value!r}.")
            if isinstance(value, int | float) and not (math.isfinite(value) and minimum <= value <= maximum):
                allowed = f"at least {minimum}" if maximum == math.inf else f"between {minimum} and {maximum}"
                raise InputError(f"--{field.name} must be a finite number, {allowed}; got {value}.")

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Builds the settings from a flat mapping that holds other classes' values too."""
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls) if field.name in values})
