"""A loopback stand-in for the parts of Cloud Storage's JSON API that our libraries call."""

import contextlib
import http.server
import itertools
import json
import re
import threading
from urllib.parse import parse_qsl, unquote, urlsplit

_TIME = "2026-01-01T00:00:00.000Z"
# Code for each client to run first. TensorFlow's own client cannot be pointed at this server.
REFUSE_TENSORFLOWS_CLIENT = """
from etils.epath import backend
def refuse(_): raise SystemExit("etils gave a gs:// path to TensorFlow.")
type(backend.tf_backend).gfile = property(refuse)
"""


@contextlib.contextmanager
def serve():
    """Gives the objects, by name, and the environment that keeps every client on loopback."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.socket.listen(512)
    server.objects, server.uploads, server.lock = {}, {}, threading.Lock()
    server.generations = itertools.count(1)
    server.handle_error = lambda *_: None  # Killed clients drop their connections.
    server.url = url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {
        "STORAGE_EMULATOR_HOST": url,
        "FSSPEC_GCS_TOKEN": "anon",
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "TENSORSTORE_GCS_HTTP_URL": url,
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        "GOOGLE_APPLICATION_CREDENTIALS": "/nonexistent",  # Not this machine's own.
        "NO_GCE_CHECK": "true",
        **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"], url[7:]),
    }
    try:
        yield server.objects, env
    finally:
        server.shutdown()
        server.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        self.query, self.body = dict(parse_qsl(url.query)), self.rfile.read(size)
        if len(self.body) < size:
            raise ConnectionError  # Half an upload makes no object.
        with self.server.lock:
            status, content, headers = self.route(url.path)
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
            headers |= {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def route(self, path):
        if "upload_id" in self.query:
            return self.continue_upload()
        if path.startswith("/upload/"):
            return self.upload()
        if re.fullmatch(r"/storage/v1/b/bucket/?", path):
            return 200, {"kind": "storage#bucket", "name": "bucket"}, {}
        if re.fullmatch(r"/storage/v1/b/bucket/o/?", path):
            return self.listing()
        match = re.fullmatch(r".*?/b/bucket/o/([^/]+)(?:/moveTo/o/(.+))?", path)
        name = match and unquote(match[1])
        if name not in self.server.objects:
            return failure(404)
        content, generation = self.server.objects[name]
        if self.query.get("ifGenerationMatch", generation) != generation:
            return failure(412)
        if self.query.get("generation", generation) != generation:
            return failure(404)
        if self.query.get("ifGenerationNotMatch") == generation:
            return 304, b"", {}
        if self.command == "DELETE":
            del self.server.objects[name]
            return 204, b"", {}
        if match[2]:
            del self.server.objects[name]
            return self.store(unquote(match[2]), content)
        if self.query.get("alt") != "media":
            return 200, self.metadata(name), {}
        headers = {"x-goog-generation": generation}
        if not (span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return 200, content, headers
        start = int(span[1]) if span[1] else max(len(content) - int(span[2]), 0)
        part = content[start : int(span[2]) + 1 if span[1] and span[2] else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return (206, part, headers) if part else failure(416)

    def listing(self):
        prefix, delimiter = self.query.get("prefix", ""), self.query.get("delimiter")
        items, folders = [], set()
        for name in sorted(self.server.objects):
            if name.startswith(prefix) and name >= self.query.get("startOffset", ""):
                if "endOffset" in self.query and name >= self.query["endOffset"]:
                    break
                folder, found, _ = name[len(prefix) :].partition(delimiter or "\0")
                folders.add(prefix + folder + found) if found else items.append(self.metadata(name))
        return 200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}, {}

    def upload(self):
        if self.query["uploadType"] == "media":
            return self.store(self.query["name"], self.body)
        if self.query["uploadType"] == "resumable":
            number = str(next(self.server.generations))
            self.server.uploads[number] = json.loads(self.body)["name"], bytearray()
            return 200, {}, {"Location": f"{self.server.url}/upload/?upload_id={number}"}
        _, described, content, _ = self.body.split(b"\n--==0==")
        name = json.loads(described.split(b"\n\n", 1)[1])["name"]
        return self.store(name, content.split(b"\n\n", 1)[1])

    def continue_upload(self):
        name, content = self.server.uploads[self.query["upload_id"]]
        content += self.body
        if self.headers["Content-Range"].endswith("*"):
            return 308, b"", {"Range": f"bytes=0-{len(content) - 1}"}
        return self.store(name, bytes(content))

    def store(self, name, content):
        generation = self.server.objects.get(name, (b"", "0"))[1]
        if self.query.get("ifGenerationMatch", generation) != generation:
            return failure(412)
        self.server.objects[name] = content, str(next(self.server.generations))
        return 200, self.metadata(name), {}

    def metadata(self, name):
        content, generation = self.server.objects[name]
        numbers = {"size": str(len(content)), "generation": generation, "metageneration": "1"}
        times = {"updated": _TIME, "timeCreated": _TIME}
        return {"kind": "storage#object", "bucket": "bucket", "name": name, **numbers, **times}


def failure(status):
    return status, {"error": {"code": status, "message": http.HTTPStatus(status).phrase}}, {}
