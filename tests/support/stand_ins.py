"""A small HTTP server for stand-ins, and one for the Hugging Face Hub that enforces its rules."""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        time.sleep(self.server.delay)
        with self.server.lock:
            status, headers, body = self.server.answer(
                url.path, dict(parse_qsl(url.query or form, keep_blank_values=True)), self.headers
            )
            self.server.statuses[status] += 1
        self.send_response_only(status)
        headers = {"Date": self.date_time_string(), "Content-Length": len(body), **headers}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.close_connection = headers["Content-Length"] is None
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`answer(path, query, headers)` returns (status, headers, body), one call at a time.

    A posted form counts as the query. A header whose value is None is left out.
    """

    request_queue_size = 256
    delay = 0  # in seconds, before each reply

    def __init__(self, answer, address=("127.0.0.1", 0)):
        super().__init__(address, Handler)
        self.answer, self.lock, self.statuses = answer, threading.Lock(), Counter()
        self.url = f"http://{address[0]}:{self.server_port}"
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
    """The dataset "me/set", and a bucket of that name with the files of its main branch.

    The files come from another port, through signed URLs. With a `token` both are private.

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
        self.valid_tokens = {token}  # any other is refused, even for public files
        self.refresh_tokens = {}  # each maps to the token that it gets
        self.cdn_refusals = 0  # so many requests get a 403 for a valid signature
        self.is_over_allowance = False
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
        if path == "/oauth/token":
            token = self.refresh_tokens.pop(query["refresh_token"])
            self.valid_tokens.add(token)
            return 200, {}, json.dumps({"access_token": token, "expires_in": 999999}).encode()
        is_bucket = "/buckets/me/set/" in path
        api, action, revision, rest = re.fullmatch(
            r"(/api)?/buckets/me/set/(\w+)()/?(.*)"
            if is_bucket
            else r"(/api)?/datasets/me/set/(\w+)/([^/]+)/?(.*)|.*",
            path,
        ).groups()
        self.api_calls += bool(api)
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if token and token not in self.valid_tokens:
            return 401, {"X-Error-Message": f"Invalid credentials in the header: {token}"}, b""
        if not action or (self.token and not token):
            return 401, {"X-Error-Code": "GatedRepo" if action else "RepoNotFound"}, b""
        commit = self.refs.get(unquote(revision) or "main", revision)
        if commit not in self.commits or action in self.lacks:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if action == "revision":
            return 200, {}, json.dumps({"id": "me/set", "sha": commit}).encode()
        if action == "tree":
            return self._list(commit, unquote(rest), path, query, is_bucket)
        return self._resolve(commit, unquote(rest), headers)

    def _hash(self, name, data):
        """Many names may share one large file, and still count as different files."""
        if id(data) not in self._oids:
            self._oids[id(data)] = data, hashlib.sha1(data).digest()
        return hashlib.sha256(name.encode() + self._oids[id(data)][1]).hexdigest()

    def _list(self, commit, folder, path, query, is_bucket):
        """In a bucket the path is a prefix, which need not be a whole folder's name."""
        prefix, entries = folder if is_bucket else folder and folder + "/", {}
        is_recursive = query.get("recursive", "").lower() == "true"
        for name, data in sorted(self.commits[commit].items()):
            top, slash, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and slash and not (is_bucket and is_recursive):
                entries[prefix + top] = {"type": "directory", "size": 0, "oid": "0" * 40}
            if name.startswith(prefix) and (not slash or is_recursive):
                own = self._hash(name, data)
                entries[name] = {"type": "file", "xetHash": own, "size": len(data)}
                entries[name] |= {} if is_bucket else {"oid": own[:40]}
        if not entries and not is_bucket:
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
        if self.is_over_allowance:
            reason = {"X-Error-Code": "EgressLimitReached", "X-Error-Message": "No egress is left."}
            return 402, told | reason, b""
        self.resolves[name] += 1
        data = self.commits[commit][name]
        own = self._hash(name, data)
        told |= {"X-Linked-ETag": f'"{own}"', "X-Linked-Size": len(data)}
        if not self.redirects:
            return self._send(name, data, headers, **told)
        signature = f"{len(self.signatures)}+/="
        self.signatures[signature] = (name, data, headers["Range"])
        return (
            302,
            told | {"Location": f"{self.cdn.url}/{own}?Signature={quote(signature, '')}"},
            b"",
        )

    def _deliver(self, path, query, headers):
        self.tokens_at_cdn += "Authorization" in headers
        name, data, bound_range = self.signatures.get(query.get("Signature")) or (None,) * 3
        is_refusing, self.cdn_refusals = self.cdn_refusals > 0, max(self.cdn_refusals - 1, 0)
        if data is None or bound_range not in (None, headers["Range"]) or is_refusing:
            return 403, {}, b""
        return self._send(name, data, headers, ETag=f'"cdn-{self._hash(name, data)}"')

    def _send(self, name, data, headers, **more):
        status, told, body = ranged(data, headers, **more)
        offset = int(re.search(r"\d+", told.get("Content-Range", "0"))[0])
        self.deliveries.append((name, offset, len(body)))
        return status, told, body

    def close(self):
        self.origin.close()
        self.cdn.close()
