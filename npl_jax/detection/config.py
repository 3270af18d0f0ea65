"""The field detector's settings. Light to import, so that `--help` is quick."""

import dataclasses

from data_pipeline.settings import Settings, setting

PARTS = ("variants", "echoes", "invented", "unlabelled", "sparing", "gaps", "prototypes")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitting(Settings):
    """How a detector is fitted. All that depends on the call is taken from the shots."""

    seed: int = setting(0, "Seed of the fitting.", minimum=0, maximum=2**31 - 1)
    networks: int = setting(4, "Networks that are fitted and averaged.", minimum=1, maximum=32)
    steps: int = setting(400, "Training steps of each network.", minimum=20)
    complete: bool = setting(
        False, "Every call up to a recording's last shot is marked, so all else there is a negative. DCASE sets are so."
    )
    without: str = setting("nothing", "A part to leave out, for ablations.", choices=("nothing", *PARTS))
