"""Local stand-ins for the Hugging Face Hub and for GCS, which enforce those services' rules."""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlencode, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        with self.server.lock:
            status, headers, body = self.server.answer(
                url.path, dict(parse_qsl(url.query)), self.headers
            )
            self.server.statuses[status] += 1
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`answer(path, query, headers)` returns (status, headers, body), one call at a time."""

    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.lock, self.statuses = answer, threading.Lock(), Counter()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # a loader that closes drops its connections

    def close(self):
        self.shutdown()
        self.server_close()


def ranged(data, headers, **more):
    match = re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", ""))
    if not match:
        return 200, more, data
    first, last = int(match[1]), min(int(match[2] or len(data)), len(data) - 1)
    span = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
    return 206, span | more, data[first : last + 1]


def tree_of(folder):
    """The files of a folder and of its subfolders, as those of a repository."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def files_of(folder, prefix=""):
    return {prefix + path.name: path.read_bytes() for path in folder.iterdir()}


class Hub:
    """One dataset, "me/set". Its files come from another port, through signed URLs.

    A file is bytes or an mmap. `deliveries` has the name, offset and length of each reply's bytes.
    """

    def __init__(
        self, files, *, token=None, quota=3000, window=300, page=1000, lacks=(), redirects=True
    ):
        self.token, self.quota, self.window, self.page = token, quota, window, page
        self.lacks, self.redirects = lacks, redirects
        self.commits, self.refs = {}, {}
        self.commit(files)
        self.resolves, self.api_calls, self.tokens_at_cdn = Counter(), 0, 0
        self.deliveries, self._oids = [], {}
        self.signatures, self._window_end, self._used = {}, 0, 0
        self.origin, self.cdn = Server(self._answer), Server(self._deliver)
        self.url = self.origin.url

    def commit(self, files, ref="main"):
        name = self.refs[ref] = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[name] = dict(files)
        return name

    def expire_signatures(self):
        self.signatures = dict.fromkeys(self.signatures)

    def _answer(self, path, query, headers):
        api, action, revision, rest = re.fullmatch(
            r"(/api)?/datasets/me/set/(\w+)/([^/]+)/?(.*)|.*", path
        ).groups()
        self.api_calls += bool(api)
        if not action or (self.token and headers["Authorization"] != f"Bearer {self.token}"):
            return 401, {"X-Error-Code": "GatedRepo" if action else "RepoNotFound"}, b""
        commit = self.refs.get(unquote(revision), revision)
        if commit not in self.commits or action in self.lacks:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if action == "revision":
            return 200, {}, json.dumps({"id": "me/set", "sha": commit}).encode()
        if action == "tree":
            return self._list(commit, unquote(rest), path, query)
        return self._resolve(commit, unquote(rest), headers)

    def _oid(self, name, data):
        """Many names may share one large file, and still count as different files."""
        if id(data) not in self._oids:
            self._oids[id(data)] = data, hashlib.sha1(data).digest()
        return hashlib.sha1(name.encode() + self._oids[id(data)][1]).hexdigest()

    def _list(self, commit, folder, path, query):
        prefix, entries = folder and folder + "/", {}
        for name, data in sorted(self.commits[commit].items()):
            top, slash, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and slash:
                entries[prefix + top] = {"type": "directory", "size": 0}
            if name.startswith(prefix) and (not slash or query.get("recursive") == "true"):
                entries[name] = {"type": "file", "oid": self._oid(name, data), "size": len(data)}
        if not entries:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        start = int(query.get("cursor", 0))
        page = [{"path": name, **entry} for name, entry in entries.items()][start:][: self.page]
        link = f"{self.url}{path}?{urlencode(query | {'cursor': start + self.page})}"
        more = {"Link": f'<{link}>; rel="next"'} if start + self.page < len(entries) else {}
        return 200, more, json.dumps(page).encode()

    def _resolve(self, commit, name, headers):
        now = time.monotonic()
        if now >= self._window_end:
            self._window_end, self._used = now + self.window, 0
        self._used += 1
        left, seconds = max(self.quota - self._used, 0), int(self._window_end - now)
        told = {"RateLimit": f'"resolvers";r={left};t={seconds}', "X-Repo-Commit": commit}
        if self._used > self.quota:
            return 429, told, b""
        if name not in self.commits[commit]:
            return 404, told | {"X-Error-Code": "EntryNotFound"}, b""
        self.resolves[name] += 1
        if not self.redirects:
            return self._send(name, self.commits[commit][name], headers, **told)
        signature = f"{len(self.signatures)}+/="
        self.signatures[signature] = (name, self.commits[commit][name], headers["Range"])
        return (
            302,
            told | {"Location": f"{self.cdn.url}/blob?Signature={quote(signature, '')}"},
            b"",
        )

    def _deliver(self, path, query, headers):
        self.tokens_at_cdn += "Authorization" in headers
        name, data, bound_range = self.signatures.get(query.get("Signature")) or (None,) * 3
        if data is None or bound_range not in (None, headers["Range"]):
            return 403, {}, b""
        return self._send(name, data, headers, ETag='"of-the-cdn"')

    def _send(self, name, data, headers, **more):
        status, told, body = ranged(data, headers, **more)
        offset = int(re.search(r"\d+", told.get("Content-Range", "0"))[0])
        self.deliveries.append((name, offset, len(body)))
        return status, told, body

    def close(self):
        self.origin.close()
        self.cdn.close()


class Gcs(Server):
    """One bucket, "bucket", through the XML API."""

    def __init__(self, files, token=None, page=2):
        self.files, self.token, self.page = files, token, page
        super().__init__(self._answer)

    def _etag(self, key):
        return f'"{hashlib.md5(self.files[key]).hexdigest()}"'

    def _answer(self, path, query, headers):
        key = unquote(path).removeprefix("/bucket/")
        if self.token and headers["Authorization"] != f"Bearer {self.token}":
            return 401, {}, b"<Error><Code>AuthenticationRequired</Code></Error>"
        if key in self.files:
            return ranged(self.files[key], headers, ETag=self._etag(key))
        if key:
            return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
        after, prefix = query.get("continuation-token", ""), query.get("prefix", "")
        keys = [key for key in sorted(self.files) if key.startswith(prefix) and key > after]
        contents = "".join(
            f"<Contents><Key>{quote_plus(key)}</Key><ETag>{self._etag(key)}</ETag>"
            f"<Size>{len(self.files[key])}</Size></Contents>"
            for key in keys[: self.page]
        )
        if len(keys) > self.page:
            contents += "<IsTruncated>true</IsTruncated>"
            contents += f"<NextContinuationToken>{keys[self.page - 1]}</NextContinuationToken>"
        text = f"<ListBucketResult>{contents}<EncodingType>url</EncodingType></ListBucketResult>"
        return 200, {}, text.encode()
