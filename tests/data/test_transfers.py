"""Downloads from a loopback server that breaks off, stalls, crawls or lies."""

import hashlib
import http.server
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from helpers import ROOT

from pgma_tf import UserError, console
from pgma_tf.data import files, transfer
from pgma_tf.data.download import Download, fetch_first

CONTENT = np.random.default_rng(0).bytes(100 * 2**14)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
NINE_TENTHS = len(CONTENT) * 9 // 10


class Handler(http.server.BaseHTTPRequestHandler):
    """Answers each GET as the next entry of the server's `script` says, and then plainly."""

    def do_HEAD(self):
        time.sleep(self.server.delay)
        self.send_error(405)

    def do_GET(self):
        how = self.server.script.pop(0) if self.server.script else {}
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(asked)
        time.sleep(self.server.delay)
        self.server.paths.append(self.path)
        self.server.tokens.append(self.headers.get("Authorization"))
        if "limit" in how:
            self.send_response(429)
            self.send_header("RateLimit", how["limit"])
            return self.end_headers()
        if "wait" in how:
            self.send_response(429)
            self.send_header("Retry-After", how["wait"])
            return self.end_headers()
        if "status" in how or asked >= len(CONTENT):
            return self.send_error(how.get("status", 416))
        start = 0 if how.get("ignores_range") else asked
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(CONTENT) - start))
        self.end_headers()
        body = how.get("content", CONTENT)[start : how.get("stop")]
        for first in range(0, len(body), 2**16):
            time.sleep(how.get("pause", 0))
            self.wfile.write(body[first : first + 2**16])
        if how.get("stalls"):
            self.server.stalled.set()
            self.server.done.wait()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setattr(transfer, "_PAUSES", (0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.starts, server.paths, server.delay = [], [], [], 0
        server.tokens = []
        server.stalled, server.done = threading.Event(), threading.Event()
        server.download = Download(f"http://127.0.0.1:{server.server_port}/file", SHA256)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


def fetched(host, folder):
    fetch_first([([host.download], folder)], "Advice.")
    assert not list(folder.glob(".*.partial"))
    return (folder / "file").read_bytes()


def test_a_transfer_cut_at_nine_tenths_resumes_from_there(host, tmp_path, capsys):
    host.script = [{"stop": NINE_TENTHS}]
    assert fetched(host, tmp_path) == CONTENT
    assert host.starts == [0, NINE_TENTHS]
    assert "(1.6 MB, resuming at 1.5 MB)" in capsys.readouterr().err


def test_retries_last_as_long_as_they_get_further(host, tmp_path):
    host.script = [how for k in range(1, 9) for how in ({"stop": k * 2**16}, {"status": 503})]
    assert fetched(host, tmp_path) == CONTENT


def test_retry_after_is_obeyed_unless_it_is_very_long(host, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=pauses.append))
    host.script = [{"wait": "3600"}, {"wait": "55"}, {"wait": "soon"}]
    with pytest.raises(UserError, match="asks to wait 60 minutes"):
        fetched(host, tmp_path)
    assert fetched(host, tmp_path) == CONTENT and pauses == [55, 0]


def test_a_mirror_in_hf_endpoint_is_used(host, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{host.server_port}/mirror/")
    host.download = Download("https://huggingface.co/some/model/file", SHA256)
    assert fetched(host, tmp_path) == CONTENT and host.paths == ["/mirror/some/model/file"]


def test_hf_token_goes_to_the_hub_and_to_no_other_host(host, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    fetched(host, tmp_path / "elsewhere")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{host.server_port}")
    host.download = Download("https://huggingface.co/some/file", SHA256)
    fetched(host, tmp_path / "hub")
    assert host.tokens == [None, "Bearer secret"]


def test_the_hubs_rate_limit_is_waited_out(host, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=pauses.append))
    host.script = [{"limit": '"resolvers";r=0;t=42'}]
    assert fetched(host, tmp_path) == CONTENT and pauses == [42]


@pytest.mark.skipif(not shutil.which("openssl"), reason="makes a certificate with openssl")
def test_a_certificate_error_is_named(tmp_path):
    pem = tmp_path / "own.pem"
    make = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=127.0.0.1", "-newkey", "rsa:2048"]
    subprocess.run([*make, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        download = Download(f"https://127.0.0.1:{server.server_port}/file", SHA256)
        with pytest.raises(UserError, match=r"certificate verify failed.*REQUESTS_CA_BUNDLE"):
            fetch_first([([download], tmp_path)], "")


def test_an_archive_is_closed_before_it_is_removed(server, tmp_path, monkeypatch):
    """Windows refuses to remove an open file."""
    with zipfile.ZipFile(server[0] / "a.zip", "w") as archive:
        archive.writestr("member", "content")
    unlink, still_open = Path.unlink, []

    def watched(path, **options):
        still_open.extend(f for f in psutil.Process().open_files() if f.path == str(path))
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", watched)
    download = Download(f"{server[1]}/a.zip", files.sha256(server[0] / "a.zip"), ("member",))
    fetch_first([([download], tmp_path / "out")], "")
    assert (tmp_path / "out/member").read_text() == "content" and not still_open


def test_a_server_without_ranges_starts_afresh(host, tmp_path):
    host.script = [{"stop": NINE_TENTHS}, {"ignores_range": True}]
    assert fetched(host, tmp_path) == CONTENT


def test_a_later_run_continues_what_a_failed_one_left(host, tmp_path):
    host.script = [{"stop": NINE_TENTHS}, {"status": 503}, {"status": 503}]
    with pytest.raises(UserError, match=r"(?s)failed: 503.*Advice"):
        fetched(host, tmp_path)
    assert fetched(host, tmp_path) == CONTENT
    assert host.starts == [0, *[NINE_TENTHS] * 3]


def test_silence_times_out_and_slowness_does_not(host, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(transfer, "_SILENCE_SECONDS", 2.0)
    monkeypatch.setattr(console, "_LOG_SECONDS", 0.5)
    host.script = [{"stop": 2**16, "stalls": True}, {"pause": 0.1}]
    assert fetched(host, tmp_path) == CONTENT
    assert host.starts == [0, 2**16]
    log = capsys.readouterr().err
    assert "\r" not in log and len({line[:4] for line in log.splitlines() if "%" in line}) > 3


def test_a_server_that_takes_five_seconds_to_answer_works(host, tmp_path):
    host.delay = 5
    assert fetched(host, tmp_path) == CONTENT


def test_wrong_bytes_are_refused_and_not_continued(host, tmp_path):
    host.script = [{"content": CONTENT[::-1]}]
    with pytest.raises(UserError, match=r"(?s)wrong checksum.*Advice"):
        fetched(host, tmp_path)
    assert not (tmp_path / "file").exists()
    assert fetched(host, tmp_path) == CONTENT and host.starts == [0, 0]


def test_a_dead_source_and_a_refusal_fall_to_the_next_source(host, tmp_path):
    dead = Download(host.download.url.replace("http:", "https:"), SHA256)  # It speaks no TLS.
    host.script = [{"status": 404}]
    sources = [([dead], tmp_path / "a"), *(([host.download], tmp_path / name) for name in "bc")]
    fetch_first(sources, "Advice.")
    assert list(tmp_path.glob("*/file")) == [tmp_path / "c" / "file"] and host.starts == [0, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.process
def test_ctrl_c_stops_a_stalled_download_and_keeps_what_came(host, tmp_path):
    host.script = [{"stop": NINE_TENTHS, "stalls": True}]
    code = (
        "import pathlib, signal, sys; from pgma_tf.data.download import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"fetch_first([([{host.download!r}], pathlib.Path(sys.argv[1]))], '')"
    )
    command = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        assert host.stalled.wait(30)
        while sum(path.stat().st_size for path in tmp_path.glob(".*.partial")) < NINE_TENTHS:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]  # Silence takes 60 s.
    assert fetched(host, tmp_path) == CONTENT and host.starts == [0, NINE_TENTHS]
