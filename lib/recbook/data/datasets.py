"""The registry of benchmark data sets that `recbook.load` knows by name. MovieLens's zips are in `downloads`."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from recbook.data import downloads
from recbook.errors import InputError

_GITHUB_URL = "https://raw.githubusercontent.com"
_SASREC_URL = f"{_GITHUB_URL}/kang205/SASRec/e3738967fddab206d6eeb4fda433e7a7034dd8b1/data"
_S3REC_URL = f"{_GITHUB_URL}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data"
_LIGHTGCN_URL = f"{_GITHUB_URL}/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/gowalla"


class Dataset(NamedTuple):
    """A benchmark data set, stored as a directory of its name. `checksum_by_url` lists its files or its zip archive."""

    credit: str
    format: str
    ratings_file: str
    checksum_by_url: Mapping[str, str]
    test_file: str | None = None
    item_file: str | None = None

    @property
    def file_names(self) -> list[str]:
        return [name for name in (self.ratings_file, self.test_file, self.item_file) if name]


DATASETS = {
    "ml-1m-sasrec": Dataset(
        "Harper and Konstan, 2015, as prepared by Kang and McAuley, 2018",
        "sequences",
        "ml-1m.txt",
        {f"{_SASREC_URL}/ml-1m.txt": "b725f3acb3986fe3130bffd1e77a74d182a1f51799567a236dbd60270f95b0a2"},
    ),
    "amazon-beauty": Dataset(
        "McAuley et al., 2015, as prepared by Zhou et al., 2020",
        "sequences",
        "Beauty.txt",
        {
            f"{_S3REC_URL}/Beauty.txt": "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
            f"{_S3REC_URL}/Beauty_item2attributes.json": (
                "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4"
            ),
        },
        item_file="Beauty_item2attributes.json",
    ),
    "gowalla": Dataset(
        "Cho et al., 2011, as split by He et al., 2020",
        "adjacency",
        "train.txt",
        {
            f"{_LIGHTGCN_URL}/train.txt": "git:a27782bd7a1d4d0744148dc0460ea94da74763f2",
            f"{_LIGHTGCN_URL}/test.txt": "099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3",
        },
        test_file="test.txt",
    ),
    # The publishers of these two zips give no checksum. Each is the one that several public projects record.
    "hetrec-lastfm": Dataset(
        "Cantador, Brusilovsky and Kuflik, HetRec 2011, with data from Last.fm",
        "tsv",
        "user_artists.dat",
        {
            "https://files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip": (
                "6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c"
            )
        },
        item_file="artists.dat",
    ),
    "coat": Dataset(
        "Schnabel et al., 2016",
        "matrix",
        "train.ascii",
        {
            "https://www.cs.cornell.edu/~schnabts/mnar/coat.zip": (
                "6073d0b515ed1f6e830e4fead66dc76ad7991a7553eaa58e228b234a9d19daed"
            )
        },
        test_file="test.ascii",
    ),
}


def locate_dataset(source: object) -> Path | None:
    """Return the path of "gowalla", "gowalla/train", "gowalla/test" and so on, after a download if necessary.

    Return None if `source` is not such a string, or if it is an existing path.
    """
    if not isinstance(source, str):
        return None
    name, _, part = source.partition("/")
    if name not in DATASETS or part not in ("", "train", "test") or Path(source).exists():
        return None
    dataset = DATASETS[name]
    if part and not dataset.test_file:
        raise InputError(f"{name} has no fixed split, so {source!r} does not exist. Load {name!r}.")
    path = downloads.find_stored_dataset(name)
    if path is None or (part and not path.is_dir()):
        path = downloads.download_files(name, dataset.checksum_by_url, dataset.file_names, dataset.credit)
    return path / str(dataset.test_file if part == "test" else dataset.ratings_file) if part else path
