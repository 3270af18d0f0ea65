import functools
import hashlib
import http.server
import threading
import zipfile

import pytest

from data_pipeline import downloads
from data_pipeline.datasets import esc50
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


def test_an_archive_is_fetched_once_and_stays_in_its_folder(serve, tmp_path):
    remote, folder = serve({"a/b.txt": "hello", "../escape.txt": ""}), tmp_path / "cache" / "set"
    downloads.fetch_and_unzip(remote, folder)
    (tmp_path / "set.zip").unlink()
    assert (downloads.fetch_and_unzip(remote, folder) / "a" / "b.txt").read_text() == "hello"
    assert not (folder.parent / "escape.txt").exists()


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
