import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_NOT_IMPORT = {
    "data_pipeline": {"experiments", "lad_jax", "npl_jax"},
    "lad_jax": {"experiments", "npl_jax"},
    "npl_jax": {"experiments", "lad_jax"},
    "experiments/training": {"lad_jax", "npl_jax"},
}


@pytest.mark.parametrize("package", MAY_NOT_IMPORT)
def test_imports_go_one_way(package):
    nodes = [node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert not {module.partition(".")[0] for module in modules} & MAY_NOT_IMPORT[package]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("experiments.lad_protonet", "jax"),
        ("experiments.score", "jax"),
        ("experiments.detect", "jax"),
        ("experiments.recipes.detect.search", "tensorflow orbax matplotlib"),
        ("experiments.recipes.lad.runs", "tensorflow soundfile matplotlib"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(module, absent, launch):
    loaded = launch("-c", f"import sys, {module}; print(*sys.modules)").communicate()[0].split()
    assert module in loaded
    assert not set(absent.split()) & set(loaded)
