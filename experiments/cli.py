"""How every command starts and ends: help, errors in one line, and the exit status."""

import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from absl import logging as absl_logging

from data_pipeline import files
from data_pipeline.errors import InputError
from data_pipeline.settings import Settings
from experiments import flags, interrupts, runtime

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
        print(flags.help_text(usage or "", classes, flags.flagfile(defaults, classes) if defaults else {}))
        sys.exit(0)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    runtime.keep_freed_memory()
    # orbax logs a traceback for every error that it also raises.
    for logger in (absl_logging.get_absl_logger(), logging.getLogger("asyncio")):
        logger.addFilter(lambda record: not record.exc_info and "Traceback" not in record.getMessage())
    interrupts.treat_sigterm_as_ctrl_c()
    try:
        given = flags.parse(sys.argv[1:], [*classes, *also])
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
