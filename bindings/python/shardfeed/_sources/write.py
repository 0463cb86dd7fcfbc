"""Writing shards. The samples are piped to `shardfeed pack`, which does the rest."""

import contextlib
import json
import operator
import os
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from shardfeed._base import programs
from shardfeed._base.arguments import c_string, check_bool, check_int, size
from shardfeed._codecs.encoders import encode
from shardfeed._feed.connection import log
from shardfeed._native import Error, is_field_of


def write(
    samples: Iterable[Mapping[str, Any]],
    pattern: str | os.PathLike[str],
    *,
    shard_size: int | str = "256MiB",
    shard_samples: int | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write shards and their index, one sample at a time, and return the shards' paths.

    Nothing appears until all is written, and the same samples give the same bytes.

    Args:
        samples: Dicts from fields, such as "jpg" and "cls", to values. Bytes are stored as they
            are, None is left out, and the rest is encoded by the field's extension. "__key__" is
            by default the sample's number.
        pattern: Such as "data/train-%06d.tar", whose index is data/train.index. With ".tar.zst" the
            shards are compressed.
        shard_size: A shard ends with the sample that takes it past this, before compression.
        shard_samples: Or after so many samples.
        overwrite: Replace all earlier shards of that pattern.
    """
    name = os.path.expanduser(os.fsdecode(c_string("pattern", pattern)))
    command = [programs.PROGRAM, "pack", "-", "--json", f"--output={name}"]
    command.append(f"--shard-size={size('shard_size', shard_size) or 'auto'}")
    if shard_samples is not None:
        command.append(f"--shard-samples={check_int('shard_samples', shard_samples, minimum=1)}")
    command += ["--overwrite"] * check_bool("overwrite", overwrite)
    shards = json.loads(_run(command, _tar_of(samples)))["shards"]
    folder, file = os.path.split(name)
    # The width is always filled with zeros.
    return [os.path.join(folder, file.replace("%", "%0") % number) for number in range(shards)]


def _run(command: list[str], chunks: Iterator[bytes]) -> bytes:
    # A pipe would stay open in any process that the samples' iterator forks. A socket can be shut
    # down for all of them.
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile() as messages:
        with theirs:
            for end in (ours, theirs):
                end.setblocking(True)  # whatever socket.setdefaulttimeout() says
            process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.PIPE, stderr=messages
            )
        try:
            for chunk in chunks:
                try:
                    ours.sendall(chunk, socket.MSG_NOSIGNAL)
                except ConnectionError:
                    break  # the command has failed, and its messages say why
        finally:  # if the tar is cut short, the command keeps nothing
            ours.shutdown(socket.SHUT_WR)
            output, _ = process.communicate()
        messages.seek(0)
        text = messages.read().decode(errors="replace")
    lines = [line.removeprefix("shardfeed: ") for line in text.splitlines()]
    if process.returncode:
        raise Error(
            lines[-1] if lines else f"shardfeed pack ended with status {process.returncode}"
        )
    for line in lines:
        if line.startswith("warning: "):
            log.warning("%s", line.removeprefix("warning: "))
    return output


def _tar_of(samples: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    """Yields a tar. The end marker comes only if the samples end without an exception."""
    key_before = None
    before: dict[bytes, bytes] = {}
    for number, sample in enumerate(samples):
        key, members = _members_of(number, sample)
        # Two samples in a row with one key are told apart by a repeated field, so that goes first.
        order = sorted(members, key=lambda name: name not in before)
        if key == key_before and order[0] not in before:
            raise Error(f"sample {number} has the key of the one before, and none of its fields")
        parts: list[bytes] = []
        for name in order:
            header = tarfile.TarInfo(os.fsdecode(name))
            header.size = len(members[name])
            parts += header.tobuf(tarfile.GNU_FORMAT), members[name], bytes(-header.size % 512)
        yield b"".join(parts)
        key_before, before = key, members
    if key_before is None:
        raise Error("there is no sample to write")
    yield bytes(1024)


def _members_of(number: int, sample: Any) -> tuple[bytes, dict[bytes, bytes]]:
    """Returns the sample's key, and its fields' bytes by the names of their tar members."""
    if not isinstance(sample, Mapping):
        raise Error(f"sample {number} must be a dict, not a {type(sample).__name__}")
    given = sample.get("__key__", f"{number:09d}")
    with contextlib.suppress(TypeError):
        given = str(operator.index(given))
    key = c_string("keys", given)
    members = {}
    for field, value in sample.items():
        if value is None or (isinstance(field, str) and field[:2] == field[-2:] == "__"):
            continue
        where = f"sample {number}, key {given!r}, field {field!r}"
        name = key + b"." + c_string("fields", field).lower()
        if not field or not is_field_of(key, name) or name in members:
            raise Error(
                f"{where}: a loader would not find it under these; a key has no dot after its "
                "last slash, and fields have no slash and differ in more than case"
            )
        try:
            members[name] = encode(field, value)
        except (TypeError, ValueError, OSError) as error:
            raise Error(f"{where}: it cannot be encoded: {error}") from error
    if not members:
        raise Error(f"sample {number} has no field")
    return key, members
