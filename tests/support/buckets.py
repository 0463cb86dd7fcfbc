"""Local stand-ins for an S3 gateway, GCS and Azure, which enforce those services' rules."""

import base64
import gzip
import hashlib
import hmac
import itertools
import json
import re
import time
from email.utils import formatdate
from urllib.parse import quote_plus, unquote
from xml.sax.saxutils import escape

from tests.support.stand_ins import Server, ranged

LONG_AGO = 1_600_000_000


def error(status, code, message="No.", **headers):
    text = f"<?xml version='1.0'?><Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, {"Content-Type": "application/xml", **headers}, text.encode()


def page_of(files, query, after, size):
    """The keys of one page of a listing, and whether more follow."""
    prefix = query.get("prefix", "")
    keys = [key for key in sorted(files) if key.startswith(prefix) and key > after]
    keys = [key for key in keys if "delimiter" not in query or "/" not in key[len(prefix) :]]
    return keys[:size], len(keys) > size


class Gateway(Server):
    """One bucket, "bucket", through S3's API. It checks no signatures; MinIO does that.

    `faults` has replies that come in place of the next ones, for "list" and for "get".
    """

    needs_host = None  # the error's code for a bucket in the path
    lists_other_tags = False

    def __init__(self, files, page=2):
        self.files, self.page = files, page
        self.dates = dict.fromkeys(files, LONG_AGO)
        self.faults = {"list": [], "get": []}
        super().__init__(self._answer)

    def write(self, key, data):
        self.files[key], self.dates[key] = data, int(time.time())

    def _etag(self, key):
        return f'"{hashlib.md5(self.files[key]).hexdigest()}"'

    def _describe(self, key):
        date = time.strftime("%Y-%m-%dT%H:%M:%S.123Z", time.gmtime(self.dates[key]))
        tag = f'"{self.dates[key]}-1"' if self.lists_other_tags else self._etag(key)
        return (
            f"<Key>{quote_plus(key)}</Key><LastModified>{date}</LastModified><ETag>{tag}</ETag>"
            f"<Size>{len(self.files[key])}</Size>"
        )

    def _list(self, query):
        keys, goes_on = page_of(self.files, query, query.get("continuation-token", ""), self.page)
        text = "".join(f"<Contents>{self._describe(key)}</Contents>" for key in keys)
        text += f"<IsTruncated>{str(goes_on).lower()}</IsTruncated><EncodingType>url</EncodingType>"
        text += f"<NextContinuationToken>{keys[-1]}</NextContinuationToken>" if goes_on else ""
        return 200, {}, f"<ListBucketResult><Name>bucket</Name>{text}</ListBucketResult>".encode()

    def _get(self, key, headers):
        told = {"ETag": self._etag(key), "Last-Modified": formatdate(self.dates[key], usegmt=True)}
        return ranged(self.files[key], headers, **told)

    def _answer(self, path, query, headers):
        in_host = headers["Host"].startswith("bucket.")
        if self.needs_host and not in_host:
            return error(400, self.needs_host)
        key = re.sub("^/" if in_host else "^/bucket/?", "", unquote(path))
        if key and key not in self.files:
            return error(404, "NoSuchKey")
        reply = self._get(key, headers) if key else self._list(query)
        faults = self.faults["get" if key else "list"]
        fault = faults.pop(0) if faults else None
        return fault(reply) if callable(fault) else fault or reply


class Gcs(Gateway):
    """The XML API, what Google's client needs of the JSON API, and a service account's tokens."""

    def __init__(self, files, token=None, page=2):
        self.token, self.tokens_given = token, 0
        self.generations = {key: 1000 + i for i, key in enumerate(files)}
        self.metageneration = 1
        self.gzipped = set()  # the keys that have Content-Encoding: gzip
        self.drops_accept_encoding = self.requester_pays = False
        self._next_generation = itertools.count(9000)
        super().__init__(files, page)

    def write(self, key, data):
        self.files[key], self.generations[key] = data, next(self._next_generation)

    def _etag(self, key):
        """That of a composite object, which changes with its metadata."""
        return f'"C{self.generations[key]}E{self.metageneration}="'

    def _describe(self, key):
        return f"<Generation>{self.generations[key]}</Generation>{super()._describe(key)}"

    def _get(self, key, headers):
        status, told, body = super()._get(key, headers)
        if key in self.gzipped:
            told["Content-Encoding"] = "gzip"
            if "gzip" not in headers.get("Accept-Encoding", "") or self.drops_accept_encoding:
                status, told, body = 200, {"Content-Length": None}, gzip.decompress(self.files[key])
        told["x-goog-stored-content-encoding"] = "gzip" if key in self.gzipped else "identity"
        return status, told | {"x-goog-generation": self.generations[key]}, body

    def _list_as_json(self, query):
        keys, goes_on = page_of(self.files, query, query.get("pageToken", ""), self.page)
        items = [{"name": key, "generation": str(self.generations[key])} for key in keys]
        more = {"nextPageToken": keys[-1]} if goes_on else {}
        return 200, {}, json.dumps({"items": items} | more).encode()

    def _answer(self, path, query, headers):
        if path == "/token":
            self.tokens_given += 1
            return 200, {}, json.dumps({"access_token": self.token, "expires_in": 3600}).encode()
        if self.token and headers["Authorization"] != f"Bearer {self.token}":
            return error(401, "AuthenticationRequired")
        if self.requester_pays and not headers["x-goog-user-project"]:
            return error(400, "UserProjectMissing", "Bucket is a requester pays bucket.")
        if path == "/storage/v1/b/bucket/o":
            return self._list_as_json(query)
        return super()._answer(
            path.replace("/download/storage/v1/b/bucket/o", "/bucket"), query, headers
        )


class Azure(Server):
    """The container "box" of the account "acct", and a managed identity's tokens.

    A private container takes the account's `key`, the `token`, or a SAS with a `signature`.
    """

    key, token, signature = base64.b64encode(b"k" * 64).decode(), "an-azure-token", "s+i/g="

    def __init__(self, files, is_private=True, page=2):
        self.files, self.is_private, self.page = files, is_private, page
        self.tokens_given = 0
        super().__init__(self._answer)
        self.endpoint = f"{self.url}/acct"
        self.connection = f"AccountName=acct;BlobEndpoint={self.endpoint};"

    def _shared_key(self, path, query, headers):
        names = (
            "Content-Encoding Content-Language - Content-MD5 Content-Type Date If-Modified-Since"
        )
        names += " If-Match If-None-Match If-Unmodified-Since Range"
        own = {name.lower(): value for name, value in headers.items()}
        lines = ["GET", *(headers.get(name, "") for name in names.split())]
        lines += [f"{name}:{own[name]}" for name in sorted(own) if name.startswith("x-ms-")]
        lines += [f"/acct{path}", *(f"{name}:{query[name]}" for name in sorted(query))]
        digest = hmac.digest(base64.b64decode(self.key), "\n".join(lines).encode(), "sha256")
        return f"SharedKey acct:{base64.b64encode(digest).decode()}"

    def _refuse(self, status, code, message="No."):
        return error(status, code, f"{message}\nRequestId:1", **{"x-ms-error-code": code})

    def _etag(self, key):
        return f"0x{hashlib.md5(self.files[key]).hexdigest()[:15].upper()}"

    def _describe(self, name, kind, size=0, tag="0x0"):
        return (
            f"<Blob><Name>{escape(name)}</Name><Properties><Etag>{tag}</Etag>"
            f"<Last-Modified>{formatdate(LONG_AGO, usegmt=True)}</Last-Modified>"
            f"<ResourceType>{kind}</ResourceType><Content-Length>{size}</Content-Length>"
            "<BlobType>BlockBlob</BlobType></Properties></Blob>"
        )

    def _list(self, query):
        """An account with a hierarchical namespace, which lists its folders as empty blobs."""
        entries = {key.rpartition("/")[0]: None for key in self.files if "/" in key} | self.files
        keys, goes_on = page_of(entries, query, query.get("marker", ""), self.page)
        blobs = "".join(
            self._describe(key, "file", len(self.files[key]), self._etag(key))
            if key in self.files
            else self._describe(key, "directory")
            for key in keys
        )
        text = (
            '\ufeff<?xml version="1.0" encoding="utf-8"?>'
            f'<EnumerationResults ServiceEndpoint="{self.endpoint}/" ContainerName="box">'
            f"<Blobs>{blobs}</Blobs><NextMarker>{escape(keys[-1]) if goes_on else ''}</NextMarker>"
            "</EnumerationResults>"
        )
        return 200, {"Content-Type": "application/xml"}, text.encode()

    def _answer(self, path, query, headers):
        if path == "/identity":
            self.tokens_given += 1
            grant = {"access_token": self.token, "expires_on": int(time.time()) + 3600}
            return 200, {}, json.dumps(grant | {"resource": query["resource"]}).encode()
        given = query.get("sig") or headers["Authorization"]
        if given is None and self.is_private:
            return self._refuse(404, "ResourceNotFound")
        valid = (
            None,
            self.signature,
            f"Bearer {self.token}",
            self._shared_key(path, query, headers),
        )
        if given not in valid or not headers["x-ms-version"]:
            return self._refuse(403, "AuthenticationFailed", f"The signature {given} is wrong.")
        if (path, query.get("restype"), query.get("comp")) == ("/acct/box", "container", "list"):
            return self._list(query)
        key = unquote(path).removeprefix("/acct/box/")
        if key not in self.files:
            return self._refuse(404, "BlobNotFound")
        told = {"ETag": f'"{self._etag(key)}"', "x-ms-blob-type": "BlockBlob"}
        wanted = {"Range": headers["x-ms-range"] or headers["Range"] or ""}
        return ranged(self.files[key], wanted, **told)
