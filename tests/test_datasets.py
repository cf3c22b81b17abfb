import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest
from scipy import stats

from bmjax import datasets
from bmjax.architectures import find_codes
from bmjax.io import downloads

TEXT, FILE = b"0,1,1\n1,0,0\n", "density/dna.train.data.gz"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror on this machine, with a tiny file in the place of a dataset."""
    (tmp_path / "mirror" / "density").mkdir(parents=True)
    (tmp_path / "mirror" / FILE).write_bytes(gzip.compress(TEXT))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with HTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("BMJAX_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        monkeypatch.setenv("BMJAX_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setitem(downloads.CHECKSUMS, FILE[:-3], hashlib.sha256(TEXT).hexdigest()[:32])
        yield mirror
        mirror.shutdown()


def test_a_download_is_checked_and_happens_once(server, tmp_path):
    (tmp_path / "mirror" / FILE).write_bytes(gzip.compress(b"1,1,1\n"))
    with pytest.raises(ValueError, match="checksum differs"):
        datasets.density("dna")
    (tmp_path / "mirror" / FILE).write_bytes(gzip.compress(TEXT))
    assert datasets.density("dna").tolist() == [[0, 1, 1], [1, 0, 0]]
    (tmp_path / "mirror" / FILE).unlink()
    assert datasets.density("dna").shape == (2, 3)


def test_with_no_network_the_message_says_which_file_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(ValueError, match="cannot download") as refusal:
        datasets.density("dna")
    assert str(tmp_path / "data" / FILE) in str(refusal.value)
    (tmp_path / "mirror").rename(tmp_path / "data")
    assert datasets.density("dna").shape == (2, 3)


def test_the_public_files(public_files):
    assert datasets.density("nltcs", "test").shape == (3236, 16)
    assert len(find_codes(datasets.density("mushrooms"))) < 30
    plain, sampled = (datasets.mnist("valid", pixels) for pixels in ("thresholded", "sampled"))
    assert plain.shape == sampled.shape == (10_000, 784)
    assert 0 < np.mean(plain != sampled) < 0.05


def test_the_generated_tasks():
    assert len(np.unique(datasets.bars_and_stripes(4), axis=0)) == 30
    assert (datasets.parity(3).sum(axis=1) % 2 == 0).all()
    assert datasets.encoder(2).tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]
    assert ["".join(map(str, row)) for row in datasets.shifter(3)[6:9]] == [
        "010100100",
        "010010010",
        "010001001",
    ]


def test_codes_are_found_between_other_columns():
    random = np.random.default_rng(0)
    parts = [
        np.eye(k)[random.integers(0, k, 200)] if k > 1 else random.random((200, 1)) < 0.5
        for k in (1, 3, 4, 1)
    ]
    assert find_codes(np.hstack(parts).astype(np.int8)) == (1, 3, 4, 1)


def test_noisy_copies_are_drawn_as_often_as_their_likelihood_says():
    source = datasets.NoisyCopies([[0, 0, 1], [1, 1, 1]], noise=0.2, weights=[1, 3])
    states, counts = np.unique(source.rows(20_000), axis=0, return_counts=True)
    probs = np.exp([source.log_likelihood([state]) for state in states])
    assert probs[0] == pytest.approx(0.25 * 0.8**2 * 0.2 + 0.75 * 0.2**3)
    assert stats.chisquare(counts, 20_000 * probs).pvalue > 1e-6
    with pytest.raises(ValueError, match="zeros and ones"):
        datasets.NoisyCopies([[-1, 1]])
