"""Flags made from settings, their flagfiles, and their help."""

import dataclasses
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from data_pipeline.errors import InputError
from data_pipeline.settings import Settings

FLAGFILES = Path(__file__).with_name("flagfiles")
_DEFINE: dict[type, Callable[..., Any]] = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
}


def parse(arguments: Sequence[str], classes: Sequence[type[Settings]]) -> dict[str, Any]:
    """The flags that were given, by name. The last value wins, so overrides go after `--flagfile`."""
    registry = absl_flags.FlagValues()  # Not the global one: commands define the same names.
    for name, field in {field.name: field for cls in classes for field in dataclasses.fields(cls)}.items():
        _DEFINE[type(field.default)](name, field.default, field.metadata["description"], flag_values=registry)
    try:
        _, *others = registry(["", *map(_with_installed_flagfile, arguments)])
    except (absl_flags.Error, UnicodeDecodeError) as error:
        raise InputError(f"{str(error).rstrip('.')}. See --help.") from error
    if others:  # absl lets a flagfile line without its dashes through to here.
        raise InputError(f"Unexpected argument {others[0]!r}. Write flags as --name=value.")
    return {name: _with_home(registry[name].value) for name in registry if registry[name].present}


def flagfile(name: str, classes: Sequence[type[Settings]]) -> dict[str, Any]:
    """The flags of an installed flagfile."""
    return parse([f"--flagfile={FLAGFILES / name}.cfg"], classes)


def require(given: dict[str, Any], *names: str) -> None:
    if missing := [name for name in names if not given.get(name)]:
        raise InputError(f"--{missing[0]} is missing. See --help.")


def help_text(usage: str, classes: Sequence[type[Settings]], defaults: dict[str, Any]) -> str:
    lines = [usage.strip(), ""]
    for cls in classes:
        for field in dataclasses.fields(cls):
            choices = f" One of: {', '.join(field.metadata['choices'])}." if field.metadata["choices"] else ""
            lines.append(f"  --{field.name}={defaults.get(field.name, field.default)}")
            lines.append(textwrap.indent(textwrap.fill(field.metadata["description"] + choices, 100), " " * 6))
        lines.append("")
    lines.append("A flag that is True or False may be given as --NAME or --noNAME.")
    lines.append("--flagfile=PATH reads flags from a file.")
    if any(hasattr(cls, "dataset") for cls in classes):
        lines += [f"--flagfile=NAME takes one from {FLAGFILES}:", textwrap.fill(_installed(), 100)]
    else:
        lines.append(f"The installed flagfiles, which are for the training commands, are in {FLAGFILES}.")
    return "\n".join(lines)


def _with_installed_flagfile(argument: str) -> str:
    """Lets `--flagfile=NAME` mean an installed flagfile."""
    flag, _, value = argument.partition("=")
    if flag != "--flagfile" or not value or Path(value).expanduser().exists():
        return argument
    for installed in FLAGFILES.glob("*.cfg"):
        if value in (installed.stem, installed.name, f"experiments/flagfiles/{installed.name}"):
            return f"--flagfile={installed}"
    raise InputError(f"--flagfile: {value} does not exist. Check the path, or name one of: {_installed()}.")


def _installed() -> str:
    return ", ".join(sorted(path.stem for path in FLAGFILES.glob("*.cfg")))


def _with_home(value: object) -> object:
    """A shell leaves `~` alone after `=`."""
    return str(Path(value).expanduser()) if isinstance(value, str) and re.match(r"~$|~\w*/", value) else value
