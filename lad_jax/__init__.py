"""Multi-label few-shot tagging with LaD-ProtoNet (Liang, Phan and Benetos, "Learning from Taxonomy")."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lad_jax.tagging.tagger import Tagger

__all__ = ["Tagger"]


def __getattr__(name: str) -> Any:
    if name != "Tagger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lad_jax.tagging.tagger import Tagger  # Late, so that help need not wait for JAX.

    return Tagger
