"""LaD-ProtoNet's settings. Light to import, so that `--help` is quick."""

import dataclasses

from data_pipeline.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """The model and how it is trained."""

    encoder: str = setting("compact", "The encoder; vgg8 is the paper's.", choices=("compact", "vgg8"))
    crop_frames: int = setting(128, "Frames that the encoder sees at once.", minimum=16)
    radius: float = setting(10.0, "Length to which embeddings are scaled; 0 leaves them as they are.", minimum=0)
    schedule: str = setting(
        "pooled",
        "pooled: every clip of a step is a query. per_query: one query a step, as in the paper.",
        choices=("pooled", "per_query"),
    )
    ways: int = setting(15, "Classes drawn for a pool, or for one task of a query.", minimum=2)
    shots: int = setting(5, "Support clips drawn for each of those classes.", minimum=1)
    beta: float = setting(15.0, "Sharpness of the targets (Eq. 10); above about 5 they are one-hot.", minimum=0)
    label_dependent: bool = setting(True, "Raise a label's loss to its parent's (Eq. 8), not just sum them (Eq. 7).")
    augment: bool = setting(True, "Shift, tilt and scale the training crops at random.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol(Settings):
    """The episodes on which the test classes are scored. Validation always uses the defaults, with fewer episodes."""

    eval_episodes: int = setting(2000, "Episodes for mAP, AUC and F1.", minimum=2, maximum=100_000, free=True)
    eval_ways: int = setting(15, "Classes in an episode, if the split has so many.", minimum=2, free=True)
    eval_shots: int = setting(5, "Support clips for each class.", minimum=1, free=True)
    eval_queries: int = setting(15, "Queries for each class, if all have so many.", minimum=1, free=True)
