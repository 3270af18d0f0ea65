"""What every command shares: flags made from settings, flagfiles, help, and errors in one line."""

import dataclasses
import errno
import io
import logging
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from absl import flags
from absl import logging as absl_logging

from data_pipeline import files
from data_pipeline.errors import InputError
from data_pipeline.settings import Settings
from experiments import interrupts, runtime

FLAGFILES = Path(__file__).with_name("flagfiles")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DEFINE: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def parse(arguments: Sequence[str], classes: Sequence[type[Settings]]) -> dict[str, Any]:
    """The flags that were given, by name. The last value wins, so overrides go after `--flagfile`."""
    registry = flags.FlagValues()  # Not the global one: commands define the same names.
    for name, field in {field.name: field for cls in classes for field in dataclasses.fields(cls)}.items():
        _DEFINE[type(field.default)](name, field.default, field.metadata["description"], flag_values=registry)
    try:
        _, *others = registry(["", *map(_with_installed_flagfile, arguments)])
    except (flags.Error, UnicodeDecodeError) as error:
        raise InputError(f"{str(error).rstrip('.')}. See --help.") from error
    if others:  # absl lets a flagfile line without its dashes through to here.
        raise InputError(f"Unexpected argument {others[0]!r}. Write flags as --name=value.")
    return {name: registry[name].value for name in registry if registry[name].present}


def flagfile(name: str, classes: Sequence[type[Settings]]) -> dict[str, Any]:
    """The flags of an installed flagfile."""
    return parse([f"--flagfile={FLAGFILES / name}.cfg"], classes)


def require(given: dict[str, Any], *names: str) -> None:
    if missing := [name for name in names if not given.get(name)]:
        raise InputError(f"--{missing[0]} is missing. See --help.")


def with_home(given: dict[str, Any], *paths: str) -> dict[str, Any]:
    """Expands `~` in these flags, which a shell leaves alone after `=`."""
    return given | {name: str(Path(given[name]).expanduser()) for name in paths if given.get(name)}


def run(
    main: Callable[[dict[str, Any]], int | None],
    classes: Sequence[type[Settings]],
    usage: str | None,
    *,
    defaults: str = "",
    also: Sequence[type[Settings]] = (),
) -> NoReturn:
    """Calls `main` with the given flags, and exits: 2 for a user's mistake, 128 plus its number for a signal.

    `defaults` names the flagfile whose values help shows. The flags of `also` are accepted, but not listed.
    """
    if {"-h", "--help", "--helpshort", "--helpfull"} & set(sys.argv[1:]):
        print(_help(usage or "", classes, flagfile(defaults, classes) if defaults else {}))
        sys.exit(0)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    runtime.keep_freed_memory()
    # orbax logs a traceback for every error that it also raises.
    for logger in (absl_logging.get_absl_logger(), logging.getLogger("asyncio")):
        logger.addFilter(lambda record: not record.exc_info and "Traceback" not in record.getMessage())
    interrupts.treat_sigterm_as_ctrl_c()
    try:
        given = parse(sys.argv[1:], [*classes, *also])
        runtime.keep_compiled_code(files.cache_folder(given.get("data_dir", "")))
        sys.exit(main(given) or 0)
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = (
            f"{error.filename or 'A file operation failed'}: {error.strerror or error}. Check path, access and space."
        )
    except (RuntimeError, ValueError) as error:  # The checkpoint and shard libraries give a full disk only as text.
        if not (causes := [cause for cause in map(os.strerror, _NO_ROOM) if cause in str(error)]):
            raise
        message = f"Writing failed: {causes[0]}. Make room, then run the same command to continue."
    except KeyboardInterrupt as interrupt:
        print("Interrupted. Run the same command to continue.", file=sys.stderr)
        sys.exit(128 + (interrupt.args[0] if interrupt.args else signal.SIGINT))
    print("Error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)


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


def _help(usage: str, classes: Sequence[type[Settings]], defaults: dict[str, Any]) -> str:
    lines = [usage.strip(), ""]
    for cls in classes:
        for field in dataclasses.fields(cls):
            choices = f" One of: {', '.join(field.metadata['choices'])}." if field.metadata["choices"] else ""
            lines.append(f"  --{field.name}={defaults.get(field.name, field.default)}")
            lines.append(textwrap.indent(textwrap.fill(field.metadata["description"] + choices, 100), " " * 6))
        lines.append("")
    lines.append("--flagfile=PATH reads flags from a file.")
    if any(hasattr(cls, "dataset") for cls in classes):
        lines += [f"--flagfile=NAME takes one from {FLAGFILES}:", textwrap.fill(_installed(), 100)]
    else:
        lines.append(f"The installed flagfiles, which are for the training commands, are in {FLAGFILES}.")
    return "\n".join(lines)
