import functools
import hashlib
import http.server
import shutil
import subprocess
import threading
import zipfile

import numpy as np
import pytest

from data_pipeline import downloads
from data_pipeline.datasets import esc50, fsd_fs
from data_pipeline.errors import InputError


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves a zip archive of the given members on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def publish(members):
            with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
                for name, text in members.items():
                    archive.writestr(name, text)
            checksum = hashlib.md5((tmp_path / "set.zip").read_bytes()).hexdigest()
            return downloads.Remote(f"http://127.0.0.1:{server.server_port}/set.zip", f"md5:{checksum}")

        yield publish
        server.shutdown()


def test_an_archive_is_fetched_once(serve, tmp_path):
    remote, folder = serve({"a/b.txt": "hello"}), tmp_path / "cache" / "set"
    downloads.fetch_and_unzip(remote, folder)
    (tmp_path / "set.zip").unlink()
    assert (downloads.fetch_and_unzip(remote, folder) / "a" / "b.txt").read_text() == "hello"


@pytest.mark.parametrize("name", ["../escape.txt", "a/../../escape.txt", "/escape.txt", "..\\escape.txt"])
def test_an_archive_with_a_path_outside_its_folder_is_refused(name, serve, tmp_path):
    with pytest.raises(InputError, match="lies outside its folder"):
        downloads.fetch_and_unzip(serve({"a.txt": "", name: ""}), tmp_path / "cache" / "set")
    assert [path for path in (tmp_path / "cache").iterdir() if path.suffix != ".lock"] == []


def test_a_cut_connection_leaves_nothing_and_the_next_try_succeeds(serve, tmp_path, monkeypatch):
    remote = downloads.Remote(serve({"a.txt": "hello"}).url, None)  # With no checksum to give it away.
    with monkeypatch.context() as cutting:
        cutting.setattr(http.server.SimpleHTTPRequestHandler, "copyfile", lambda _, file, out: out.write(file.read(50)))
        with pytest.raises(InputError, match="Could not download"):
            downloads.fetch_and_unzip(remote, tmp_path / "cache" / "set")
    assert (downloads.fetch_and_unzip(remote, tmp_path / "cache" / "set") / "a.txt").read_text() == "hello"


@pytest.mark.skipif(not shutil.which("zip"), reason="needs the zip program")
@pytest.mark.parametrize("options", [[], ["-fz"]], ids=["plain", "zip64"])
def test_fsd50k_is_joined_from_split_archives(options, serve, tmp_path, monkeypatch):
    noise, base = np.random.default_rng(0).bytes(150_000), serve({}).url.rpartition("/")[0]
    contents = {
        "FSD50K.ground_truth/dev.csv": b"fname,mids\n1,/m/0ytgt\n",
        "FSD50K.ground_truth/eval.csv": b"fname,mids\n2,/m/06h7j\n",
        "FSD50K.dev_audio/1.wav": noise,
        "FSD50K.eval_audio/2.wav": noise[::-1],
    }
    for name, data in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    for name in fsd_fs.ARCHIVES:
        subprocess.run(["zip", "-qr", *options, "-s", "64k", f"{name}.zip", name], cwd=tmp_path, check=True)
        parts = [tmp_path / f"{name}.zip", *sorted(tmp_path.glob(f"{name}.z0*"))]
        remotes = [
            downloads.Remote(f"{base}/{p.name}", f"md5:{hashlib.md5(p.read_bytes()).hexdigest()}") for p in parts
        ]
        monkeypatch.setitem(fsd_fs.ARCHIVES, name, remotes)
    assert len(remotes) == 3
    catalogue = fsd_fs.read(fsd_fs.download(tmp_path / "cache"))
    assert [recording.split for recording in catalogue.recordings] == ["train", "test"]
    assert {name: (catalogue.folder / name).read_bytes() for name in contents} == contents
    assert not list(catalogue.folder.rglob("*.z??"))


@pytest.mark.parametrize(("suffix", "message"), [("", "does not match its checksum"), ("x", "Could not download")])
def test_a_failed_download_leaves_nothing(suffix, message, serve, tmp_path):
    remote = downloads.Remote(serve({"a": ""}).url + suffix, "md5:" + "0" * 32)
    with pytest.raises(InputError, match=message):
        downloads.fetch_and_unzip(remote, tmp_path / "cache" / "set")
    assert [path for path in (tmp_path / "cache").iterdir() if path.suffix != ".lock"] == []


def test_esc50_is_checked_by_its_contents(serve, tmp_path, monkeypatch):
    members = {
        "ESC-50-master/meta/esc50.csv": "filename,category,src_file\na.wav,dog,1",
        "ESC-50-master/audio/a.wav": "",
    }
    monkeypatch.setattr(esc50, "ARCHIVE", serve(members))
    with pytest.raises(InputError, match="has 1 clips, not 2000"):
        esc50.download(tmp_path / "cache")
