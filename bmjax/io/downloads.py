"""Named public datasets, read from BMJAX_DATA or downloaded once, and verified by checksum."""

import gzip
import hashlib
import os
import zlib
from pathlib import Path

import numpy as np

DENSITY_SOURCE = (
    "https://raw.githubusercontent.com/UCLA-StarAI/Density-Estimation-Datasets/"
    "37d53c1a8ba488d0a39e8c64bd3387577080b143/datasets"
)
MNIST_SOURCE = "https://storage.googleapis.com/cvdf-datasets/mnist"
DENSITY_SETS = ("nltcs", "plants", "baudio", "dna", "mushrooms")
SPLITS = ("train", "valid", "test")
MNIST_VALID_ROWS = 10_000  # By convention, the last training images are for validation.
# The first half of the SHA-256 of the unpacked bytes, however they were compressed.
CHECKSUMS = {
    "density/baudio.test.data": "1474f3206f1f35e099803a0f40b0cd20",
    "density/baudio.train.data": "b1ec73f4aa9d4ce48b465ded865cc3d2",
    "density/baudio.valid.data": "7164d8a4943f74953f0e982002d84693",
    "density/dna.test.data": "fec3ae7b26804020a9c43c99828441c5",
    "density/dna.train.data": "bb8de0ca4b6ad9b610036b7a302962eb",
    "density/dna.valid.data": "4b0fc89cda5eaf5c75926e281afb6af9",
    "density/mushrooms.test.data": "313c5f04b5d0a18bee2f2ffa264be265",
    "density/mushrooms.train.data": "465c712c066bbbee3ccceded24bbe42b",
    "density/mushrooms.valid.data": "5a067e6854df71623415e6adc8e913cb",
    "density/nltcs.test.data": "f9ffa6b74b27dc03bee3203d157ee310",
    "density/nltcs.train.data": "e547a7aedad1dd2f7177030881ab1b92",
    "density/nltcs.valid.data": "93bbbf5c6febdc9bc6e5b5bfab636f4d",
    "density/plants.test.data": "95f53c033cd1d86467aec2610dc5bfe0",
    "density/plants.train.data": "1fb1219ff94068d12a563f9e81f8889a",
    "density/plants.valid.data": "47834ed318b2d74f48e4b083226ef47f",
    "mnist/t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77",
    "mnist/train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738",
}


def density(name: str, split: str = "train") -> np.ndarray:
    """A standard split of "nltcs", "plants", "baudio", "dna" or "mushrooms".

    >>> bmjax.datasets.density("nltcs", "test").shape
    (3236, 16)
    """
    if name not in DENSITY_SETS:
        raise ValueError(f"name must be one of {DENSITY_SETS}, got {name!r}")
    file = f"{name}.{_check_split(split)}.data"
    lines = _fetch(f"density/{file}", f"{DENSITY_SOURCE}/{name}/{file}").splitlines()
    return np.loadtxt(lines, np.int8, delimiter=",")


def mnist(split: str = "train", pixels: str = "thresholded") -> np.ndarray:
    """The digits of LeCun, Cortes and Burges. The last 10,000 training images are "valid".

    `pixels` is "thresholded" at a half, or "sampled": on with the chance that its grey gives, drawn
    once and the same for everyone.

    >>> bmjax.datasets.mnist("test").shape
    (10000, 784)
    """
    if pixels not in ("thresholded", "sampled"):
        raise ValueError(f"pixels must be 'thresholded' or 'sampled', got {pixels!r}")
    file = f"{'t10k' if _check_split(split) == 'test' else 'train'}-images-idx3-ubyte"
    raw = _fetch(f"mnist/{file}", f"{MNIST_SOURCE}/{file}.gz")
    greys = np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28 * 28)  # after the IDX header
    if split != "test":
        greys = greys[-MNIST_VALID_ROWS:] if split == "valid" else greys[:-MNIST_VALID_ROWS]
    # RandomState's streams, unlike Generator's, never change between versions.
    random = np.random.RandomState(SPLITS.index(split))
    levels = random.randint(255, size=greys.shape, dtype=np.uint8)
    return (greys > (levels if pixels == "sampled" else 127)).astype(np.int8)


def _check_split(split: str) -> str:
    if split not in SPLITS:
        raise ValueError(f"split must be one of {SPLITS}, got {split!r}")
    return split


def _fetch(name: str, url: str) -> bytes:
    """The verified bytes of a file, from BMJAX_DATA, from the cache, or else from `url`."""
    folder = Path(os.environ.get("BMJAX_DATA") or "BMJAX_DATA").expanduser()
    for path in (folder / f"{name}.gz", folder / name):
        if "BMJAX_DATA" in os.environ and path.is_file():
            return _verify(path, name, f"{path} is not the published file: replace or delete it")

    import pooch

    if mirror := os.environ.get("BMJAX_MIRROR"):
        url = f"{mirror.rstrip('/')}/{name}.gz"

    def download(url: str, draft: str, _: object) -> None:
        """It fails, and so leaves nothing in the cache, unless the checksum holds."""
        pooch.HTTPDownloader(progressbar=True)(url, draft, None)
        _verify(Path(draft), name, f"{url} did not give the published file: its checksum differs")

    cached = Path(pooch.os_cache("bmjax"), name).with_name(url.rpartition("/")[2])
    try:
        if not cached.exists():
            pooch.get_logger().setLevel("WARNING")
            pooch.retrieve(url, None, cached.name, cached.parent, downloader=download)
    except OSError as error:
        place = folder / Path(name).with_name(cached.name)
        raise ValueError(
            f"cannot download {url} ({type(error).__name__}): save that file as {place}, with"
            " BMJAX_DATA set to name the folder"
        ) from error
    return _verify(cached, name, f"{cached} is damaged: delete it to download it again")


def _verify(path: Path, name: str, message: str) -> bytes:
    """The file's bytes, unzipped if need be. A wrong checksum raises `message` as a ValueError."""
    raw = path.read_bytes()
    try:
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(message) from error
    if hashlib.sha256(raw).hexdigest()[:32] != CHECKSUMS[name]:
        raise ValueError(message)
    return raw
