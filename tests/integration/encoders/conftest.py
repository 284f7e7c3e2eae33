import hashlib
import http.server
import json
import re
import threading

import pytest


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on this machine that has `revisions` of the model a/b, and notes each request."""
    revisions, requests = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            asked = re.fullmatch(r"/a/b/resolve/(\w+)/([^?]+).*", self.path)
            commits = {name: hashlib.sha1(name.encode()).hexdigest() for name in revisions}
            name = asked and next((n for n in revisions if asked[1] in (n, commits[n])), None)
            file = revisions[name] / asked[2] if name else None
            content = file.read_bytes() if file and file.is_file() else None
            if listed := re.fullmatch(r"/api/models/a/b(/revision/(\w+))?(\?.*)?", self.path):
                sha = commits.get(listed[2] or "main", listed[2])
                content = json.dumps({"id": "a/b", "sha": sha}).encode()
            elif listed := re.fullmatch(r"/api/models/a/b/tree/(\w+)(\?.*)?", self.path):
                root = next(revisions[n] for n in revisions if listed[1] in (n, commits[n]))
                paths = (p.relative_to(root).as_posix() for p in root.rglob("*") if p.is_file())
                entries = [{"type": "file", "path": p, "size": 1, "oid": p} for p in paths]
                content = json.dumps(entries).encode()
            self.send_response(404 if content is None else 200)
            missing = "RevisionNotFound" if asked and not name else "EntryNotFound"
            self.send_header("X-Error-Code", missing if content is None else "")
            self.send_header("X-Repo-Commit", commits.get(name, ""))
            self.send_header("ETag", hashlib.sha1(content or b"").hexdigest())
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content or b"" if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("HF_HOME", "relative")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield revisions, requests
        server.shutdown()
