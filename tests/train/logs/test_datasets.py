import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from affectedge.edge import InputError
from affectedge.train.logs import datasets

CONTENT = b"player,x,arousal\np,1,2\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A data set named 'local', on a server on loopback."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "a.csv").write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    files = {"a.csv": hashlib.sha256(CONTENT).hexdigest()}
    local = datasets.DataSet(f"http://127.0.0.1:{server.server_port}/", files, rate=4)
    monkeypatch.setitem(datasets.DATA_SETS, "local", local)
    monkeypatch.setenv("AFFECTEDGE_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield site / "a.csv"
    server.shutdown()
    server.server_close()


def test_downloads_once_into_the_cache(served, tmp_path):
    assert datasets.fetch("local") == [tmp_path / "cache/local/a.csv"]
    served.unlink()
    assert datasets.fetch("local")[0].read_bytes() == CONTENT


def test_a_damaged_copy_is_fetched_again(served):
    datasets.fetch("local")[0].write_bytes(b"damaged")
    assert datasets.fetch("local")[0].read_bytes() == CONTENT


def test_a_wrong_download_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"something else")
    with pytest.raises(InputError, match="hash is wrong"):
        datasets.fetch("local")
    assert not list((tmp_path / "cache/local").iterdir())


def test_a_failed_download_says_where_to_put_the_file(served):
    served.unlink()
    with pytest.raises(InputError, match=r"could not be fetched.*put the file in .*local"):
        datasets.fetch("local")


def test_folders_and_patterns_give_each_file_once(tmp_path):
    for name in ("a.csv", "deep/b.PARQUET", "notes.txt", "._a.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with datasets.locate([str(tmp_path), str(tmp_path / "*.csv")]) as paths:
        assert paths == [tmp_path / "a.csv", tmp_path / "deep/b.PARQUET"]
