import hashlib
import io
import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import recbook as rb
from recbook.data.datasets import DATASETS


@pytest.mark.parametrize(
    ("name", "file_name", "file_format", "expected_counts", "feedback"),
    [
        ("ml-100k", "u.data", None, (100_000, 943, 1_682), "ratings"),
        ("ml-1m", "ratings_no_timestamp.parquet", None, (1_000_209, 6_040, 3_706), "ratings"),
        ("ml-20m-first-1000-users", "ratings.csv", None, (150_629, 1_000), "ratings"),
        ("ml-1m-sasrec", "ml-1m.txt", "sequences", (999_611, 6_040, 3_416), "binary"),
        ("amazon-beauty", "Beauty.txt", "sequences", (198_502, 22_363, 12_101), "binary"),
        ("gowalla", "train.txt", "adjacency", (810_128, 29_858, 40_981), "binary"),
        ("gowalla/test", "test.txt", "adjacency", (217_242, 29_858), "binary"),
        ("hetrec-lastfm", "user_artists.dat", None, (92_834, 1_892, 17_632), "counts"),
        ("coat", "train.ascii", "matrix", (6_960, 290, 300), "ratings"),
        ("coat/test", "test.ascii", "matrix", (4_640, 290, 300), "ratings"),
    ],
)
def test_public_file_loads_by_format_and_by_name(tmp_path, name, file_name, file_format, expected_counts, feedback):
    file = Path(os.environ.get("RECBOOK_DATA", "unset"), name.partition("/")[0], file_name)
    if not file.exists():
        pytest.skip(f"{name} is not under RECBOOK_DATA")
    (tmp_path / file_name).symlink_to(file.resolve())
    for data in (rb.load(tmp_path / file_name, format=file_format), rb.load(name)):
        assert (len(data), *data.shape)[: len(expected_counts)] == expected_counts
        assert (data.feedback, data.is_chronological) == (feedback, file_format == "sequences")
    if name == "hetrec-lastfm":
        assert data.items.loc[1686, "title"] == '"Weird Al" Yankovic'
    if name == "amazon-beauty":
        assert data.items.loc[4, "attributes"] == ("1", "2", "3")


@pytest.fixture
def publish_files(tmp_path, monkeypatch):
    """Serve files on loopback in place of every data set's host. The checksums are those of the given content."""
    (tmp_path / "host").mkdir()
    monkeypatch.setenv("RECBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def publish(name, content_by_file_name):
        checksum_by_url = {}
        for file_name, content in content_by_file_name.items():
            (tmp_path / "host" / file_name).write_bytes(content)
            checksum = hashlib.sha256(content).hexdigest()
            if file_name == "train.txt":
                checksum = "git:9e8874dad81431be0ffbda71355835407d536ac8"  # from git hash-object
            checksum_by_url[f"http://127.0.0.1:{server.server_port}/{file_name}"] = checksum
        monkeypatch.setitem(DATASETS, name, DATASETS[name]._replace(checksum_by_url=checksum_by_url))

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


def test_split_downloads_once_and_loads_by_part(publish_files, tmp_path, capsys):
    publish_files("gowalla", {"train.txt": b"0 1 2\n1 2\n", "test.txt": b"1 1\n"})
    assert len(rb.load("gowalla/test")) == 1
    assert "He et al., 2020" in capsys.readouterr().err
    (tmp_path / "host" / "train.txt").unlink()
    assert len(rb.load("gowalla")) == len(rb.load("gowalla/train")) == 3


def test_zip_download_keeps_only_the_listed_files(publish_files, tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in ("train.ascii", "test.ascii", "propensities.ascii"):
            archive.writestr(f"coat/{name}", "0 4\n3 0\n")
    publish_files("coat", {"coat.zip": buffer.getvalue()})
    assert rb.load("coat").rating.tolist() == [4, 3]
    assert sorted(file.name for file in (tmp_path / "data/coat").iterdir()) == ["test.ascii", "train.ascii"]


@pytest.mark.parametrize("corrupt_file_name", ["train.txt", "test.txt"])
def test_corrupt_download_stores_nothing(publish_files, tmp_path, corrupt_file_name):
    publish_files("gowalla", {"train.txt": b"0 1 2\n1 2\n", "test.txt": b"1 1\n"})
    (tmp_path / "host" / corrupt_file_name).write_text("9 9\n")
    with pytest.raises(rb.InputError, match=f"{corrupt_file_name} does not match its pinned checksum"):
        rb.load("gowalla")
    assert list((tmp_path / "data").iterdir()) == []


def test_part_of_a_set_without_a_split_is_an_error():
    with pytest.raises(rb.InputError, match="no fixed split"):
        rb.load("amazon-beauty/test")
