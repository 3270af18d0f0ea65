import os
import shutil
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from playwright import sync_api

ROOT = Path(__file__).parents[1]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow files go first, so that the quick ones even out the workers at the end."""
    items.sort(key=lambda item: not (item.path.parent.name == "experiments" or item.path.name == "test_manual.py"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """One cache for all tests, in place of the user's."""
    return tmp_path_factory.mktemp("cache") / "few-shot-sound"


@pytest.fixture(scope="session")
def launch(data_dir, tmp_path_factory):
    """Starts Python with the project importable, on a number of CPU devices."""
    base = tmp_path_factory.getbasetemp()
    compiled = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"  # Workers share it.

    def start(*arguments, devices=1, cwd=ROOT, path=ROOT):
        environment = os.environ | {
            "JAX_COMPILATION_CACHE_DIR": str(compiled),
            "JAX_PLATFORMS": "cpu",
            "PYTHONPATH": str(path),
            "XDG_CACHE_HOME": str(data_dir.parent),
            "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}",
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, cwd=cwd, **pipes)

    return start


@pytest.fixture(scope="session")
def command(launch):
    """Runs `python -m experiments.NAME`, checks its exit status, and returns its output and its error stream."""

    def run(name, *flags, status=0, **options):
        process = launch("-m", f"experiments.{name}", *flags, **options)
        output, errors = process.communicate(timeout=600)
        assert process.returncode == status, errors
        assert "Traceback" not in errors
        return output, errors

    return run


@pytest.fixture(scope="session")
def refusal(command):
    """Runs a command that must fail with status 2 and a single line, and returns that line."""

    def run(name, *flags):
        [line] = command(name, *flags, status=2)[1].splitlines()
        return line

    return run


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, kept off the network."""
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[f"--disable-{name}" for name in quiet])


@pytest.fixture
def visit(browser):
    """Opens a file in a fresh profile. The test fails if a page logs an error, opens a dialog or fetches anything."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def trained(command, tmp_path_factory):
    """A demo run made by the installed wheel, away from the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(ROOT, folder / "copy", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", f"--target={folder / 'site'}"]
    subprocess.run([sys.executable, "-m", "pip", *install, folder / "copy"], check=True)
    command(
        "lad_protonet",
        "--workdir=run",
        "--steps=60",
        "--log_every=1",
        "--eval_episodes=100",
        cwd=folder,
        path=folder / "site",
    )
    return folder / "run"
