"""Labels from a stand-in for Neuronpedia on the loopback interface, and from dumps."""

import gzip
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mien.errors import MienError
from mien.sae.neuronpedia import neuronpedia_labels

AT_ONCE = {"retry-after": "0"}


def feature(*descriptions):
    return 200, {"index": "0", "explanations": [{"description": text} for text in descriptions]}, {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        status, body, headers = self.server.answer(int(self.path.rpartition("/")[2]))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.answer = [], lambda index: feature(f"label {index}")
        server.labels = partial(neuronpedia_labels, base_url=f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_first_real_description_is_the_label_and_is_asked_for_once(server):
    server.answer = {1: feature(" sea\n talk ", "x"), 2: feature(), 3: feature(None, " ", "ships")}.get
    for _ in range(2):
        assert server.labels("model/3-res", [3, 1, 2, 1]) == {3: "ships", 1: "sea talk"}
    assert sorted(server.paths) == [f"/api/feature/model/3-res/{index}" for index in (1, 2, 3)]
    server.labels("model/4-res", [1])
    assert len(server.paths) == 4


def test_names_are_quoted(server):
    server.labels("a b/c?d#e", [7])
    assert server.paths == ["/api/feature/a%20b/c%3Fd%23e/7"]


@pytest.mark.parametrize("source", ["", "one", "a/b/c", "a/", "../b", "a/..", "dump/batch-0.jsonl.gz"])
def test_what_is_no_source_is_not_sent(source, server):
    with pytest.raises(MienError, match="not a MODEL/SOURCE"):
        server.labels(source, [1])
    assert not server.paths


def test_an_unknown_feature_has_no_label_but_an_unknown_source_is_an_error(server):
    server.answer = lambda index: feature("sea") if index == 1 else (404, {}, {})
    assert server.labels("model/source", [1, 2]) == {1: "sea"}
    assert server.labels("model/source", []) == {}
    with pytest.raises(MienError, match="Check the model and source"):
        server.labels("model/other", [2, 3])


def test_a_busy_server_is_asked_again(server):
    server.answer = lambda _: (429, {}, AT_ONCE) if len(server.paths) < 3 else feature("sea")
    assert server.labels("model/source", [1]) == {1: "sea"}


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        ((429, {}, AT_ONCE), "status 429. Run again later", 5),
        ((429, {}, {"retry-after": "3600"}), "status 429. Run again later", 1),
        ((500, {}, {}), "status 500", 1),
        ((302, {}, {"location": "/elsewhere/1"}), "status 302", 1),
        ((200, "a page", {}), "not one of Neuronpedia's features", 1),
    ],
)
def test_faults_are_named_and_not_cached(answer, cause, requests, server):
    server.answer = lambda _: answer
    with pytest.raises(MienError, match=cause):
        server.labels("model/source", [1])
    assert len(server.paths) == requests
    server.answer = lambda _: feature("sea")
    assert server.labels("model/source", [1]) == {1: "sea"}


def test_a_fault_stops_the_rest_and_the_next_run_resumes(server):
    usual = server.answer
    server.answer = lambda index: usual(index) if index < 20 else (500, {}, {})
    with pytest.raises(MienError, match="status 500"):
        server.labels("model/source", range(300))
    assert len(server.paths) < 300
    server.paths, server.answer = [], usual
    assert len(server.labels("model/source", range(20))) == 20
    assert len(server.paths) < 20


def test_a_server_that_is_gone(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(MienError, match="Cannot reach"):
        server.labels("model/source", [1])


def dump(path, *pairs, source="3-res"):
    rows = [
        {"modelId": "model", "layer": source, "index": str(index), "description": text}
        for index, text in pairs
    ]
    path.parent.mkdir(exist_ok=True)
    content = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def test_dumps(tmp_path, server):
    folder = tmp_path / "explanations"
    dump(folder / "batch-2.jsonl.gz", (10, " sea\ntalk"), (11, None), (12, "unwanted"), (2, " "))
    dump(folder / "batch-10.jsonl.gz", (10, "later"), (2, "ships"))
    plain = dump(folder / "batch-11.jsonl", (3, "maps"))
    dump(tmp_path / "activations/batch-0.jsonl.gz", (11, "not an explanation"))
    for source in tmp_path, str(folder):
        assert server.labels(source, [2, 3, 10, 11]) == {2: "ships", 3: "maps", 10: "sea talk"}
    assert server.labels(plain, [2, 3]) == {3: "maps"}
    assert not server.paths


def test_bad_dumps(tmp_path, server):
    with pytest.raises(MienError, match="holds no batch"):
        server.labels(tmp_path, [1])
    file = dump(tmp_path / "batch-0.jsonl.gz", (1, "sea"))
    dump(tmp_path / "batch-1.jsonl.gz", (1, "land"), source="4-res")
    with pytest.raises(MienError, match="mixes the labels of 'model/3-res' and 'model/4-res'"):
        server.labels(tmp_path, [1])
    for content, cause in [
        (file.read_bytes()[:-12], "not a whole gzip"),
        (b"text", "not a whole gzip"),
        (gzip.compress(b'\n{"index": "1", "tokens": []}'), "Line 2 of"),
    ]:
        file.write_bytes(content)
        with pytest.raises(MienError, match=cause):
            server.labels(file, [1])
