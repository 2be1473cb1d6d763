"""The test functions, and the download of the drug data from a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from math import cos, exp, log, sin, sqrt
from types import SimpleNamespace

import numpy as np
import pytest

from skgp.datasets import _pharma, fetch_pharma, make_benchmark


def nc3(x):
    if x < 0:
        return x + sin(x - 1)
    return 3 * sin(2 * x) if x < 1 else sqrt(x)


def nc4(x):
    if x <= -1:
        return 30 / (x - 2)
    if x < 0:
        return (x * x - 2 * x) / (x + 2)
    return x / 5 if x < 1 else x**3 * exp(x) * cos(x)


def nc5(x):
    if x < -2:
        return 8 / (2 * x + x**3 + 2 * x**5)
    return x**3 / 5 if x <= 0 else x / 2


# The formula, the number of training rows, and each feature's (low, high, grid points).
PUBLISHED = {
    "F7": (log, 100, [(1, 100, 991)]),
    "C1": (lambda a, b: exp(-((a - 1) ** 2)) / (1.2 + (b - 2.5) ** 2), 100, [(0.3, 4, 38)] * 2),
    "C2": (
        lambda a, b, c: 30 * a * c / (a - 10) / b / b,
        1000,
        [(-1, 1, 21), (1, 2, 11), (-1, 1, 21)],
    ),
    "C3": (lambda a, b: 3 * (sin(a + b) + sin(a - b)), 30, [(0.1, 5.9, 59)] * 2),
    "C4": (
        lambda a, b, c: 30 * (a - 1) * (c - 1) / b / b / (a - 10),
        300,
        [(0.05, 2, 40), (1, 2, 21), (0.05, 2, 40)],
    ),
    "C5": (
        lambda a, b: ((a - 3) ** 4 + (b - 2) * (b - 3) * (b - 4)) / ((b - 2) ** 4 + 10),
        50,
        [(0.05, 6.05, 601)] * 2,
    ),
    "NC1": (lambda x: exp(x + 5) if x < 0 else 1 - log(x * x + x + 1), 100, [(-2, 2, 81)]),
    "NC2": (lambda x: x + 6 if x < 0 else 3 / (x * x + 1), 100, [(-2, 2, 81)]),
    "NC3": (nc3, 100, [(-2, 2, 81)]),
    "NC4": (nc4, 100, [(-2, 2, 81)]),
    "NC5": (nc5, 100, [(-4, 2, 121)]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PUBLISHED)
def test_benchmark_follows_its_table(name):
    formula, n_train, axes = PUBLISHED[name]
    low, high, n_points = np.transpose(axes)
    X_train, X_test, y_train, y_test = make_benchmark(name, random_state=0)

    assert X_train.shape == (n_train, len(axes))
    assert np.all((X_train >= low) & (X_train <= high))
    assert np.all(np.ptp(X_train, axis=0) > 0.8 * (high - low))
    assert len(X_test) == n_points.prod()
    for column, axis in zip(X_test.T, axes, strict=True):
        assert np.unique(column).tolist() == np.linspace(*axis).round(2).tolist()
    step = 1 + len(X_test) // 1000
    for X, y in [(X_train, y_train), (X_test[::step], y_test[::step])]:
        np.testing.assert_allclose(y, [formula(*row) for row in X], atol=1e-12)


def test_f7_trains_on_the_integers():
    assert make_benchmark("F7")[0].ravel().tolist() == list(range(1, 101))


@pytest.mark.parametrize("seeded", [int, np.random.RandomState, np.random.default_rng])
def test_the_seed_fixes_the_training_rows(seeded):
    first, again, other = (make_benchmark("C1", random_state=seeded(s))[0] for s in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


TABLE = b"0,1,2,3\n0,1.5,2,10\n1,3.5,4,20\n"


@pytest.fixture
def server(monkeypatch):
    """Serve `body` for every path, in place of the real address."""
    state = SimpleNamespace(body=TABLE, length=len(TABLE), status=200, paths=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.paths.append(self.path)
            self.send_response(state.status)
            self.send_header("Content-Length", str(state.length))
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between retries
        monkeypatch.setattr(_pharma, "_BASE_URL", f"http://127.0.0.1:{http.server_port}/")
        digest = hashlib.sha256(TABLE).hexdigest()
        tables = {name: table._replace(sha256=digest) for name, table in _pharma._TABLES.items()}
        monkeypatch.setattr(_pharma, "_TABLES", tables)
        thread = threading.Thread(target=http.serve_forever, args=(0.01,))
        thread.start()
        yield state
        http.shutdown()
        thread.join()


def test_a_table_is_downloaded_once_under_its_upstream_name(server, tmp_path):
    for _ in range(2):
        bunch = fetch_pharma("ld50", data_home=tmp_path / "new")
    assert server.paths == ["/ld50.txt"]
    assert (tmp_path / "new" / "ld50.txt").read_bytes() == TABLE
    assert bunch.data.tolist() == [[0, 1.5, 2], [1, 3.5, 4]]
    assert bunch.target.tolist() == [10, 20]
    assert bunch.feature_names == ["x0", "x1", "x2"]
    assert bunch.frame is None and "Archetti" in bunch.DESCR


def test_ppb_loses_its_row_number(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    X, y = fetch_pharma("ppb", return_X_y=True)
    assert X.tolist() == [[1.5, 2], [3.5, 4]] and y.tolist() == [10, 20]
    assert (tmp_path / "ppb.txt").exists()


def test_as_frame(server, tmp_path):
    bunch = fetch_pharma("ppb", data_home=tmp_path, as_frame=True)
    assert bunch.frame.to_dict("list") == {"x0": [1.5, 3.5], "x1": [2, 4], "ppb": [10, 20]}
    assert list(bunch.data) == ["x0", "x1"] and bunch.target.name == "ppb"


@pytest.mark.filterwarnings("ignore:Retry downloading")
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"body": TABLE[:10]}, "retrieval incomplete"),
        ({"body": TABLE.replace(b"10", b"11")}, "SHA256"),
        ({"status": 404}, "404"),
    ],
)
def test_a_broken_download_leaves_nothing_behind(server, tmp_path, fault, cause):
    vars(server).update(fault)
    with pytest.raises(OSError, match=f"(?s){cause}.*data_home"):
        fetch_pharma("bioavailability", data_home=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_copy_is_replaced(server, tmp_path):
    (tmp_path / "ld50.txt").write_bytes(TABLE[:10])
    with pytest.warns(UserWarning, match="re-downloading"):
        assert fetch_pharma("ld50", data_home=tmp_path).target.tolist() == [10, 20]


def test_an_unknown_name_gets_the_valid_ones(server):
    with pytest.raises(ValueError, match="'NC5'"):
        make_benchmark("C6")
    with pytest.raises(ValueError, match="'bioavailability'"):
        fetch_pharma("toxicity")
    assert server.paths == []
