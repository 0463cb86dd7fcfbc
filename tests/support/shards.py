"""Small datasets for the tests."""

import io
import random
import tarfile

FORMATS = (tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT, tarfile.GNU_FORMAT)


def tar_bytes(members, form=tarfile.USTAR_FORMAT):
    """A tar of (name, data) pairs that ends with exactly two zero blocks. None makes a folder."""
    out = io.BytesIO()
    for name, data in members:
        member = tarfile.TarInfo(name)
        member.size = len(data or b"")
        member.type = tarfile.DIRTYPE if data is None else tarfile.REGTYPE
        member.mtime = 1.5 if form == tarfile.PAX_FORMAT else 1  # a fraction needs a pax header
        out.write(member.tobuf(form) + (data or b"") + bytes(-member.size % 512))
    return out.getvalue() + bytes(1024)


class Shards:
    """Tars with counts[i] samples each. `samples` maps each key to its fields, in storage order."""

    def __init__(
        self, folder, counts, *, sizes=(0, 3000), seed=0, messy=False, with_class=True, prefix=""
    ):
        rng = random.Random(seed)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.paths = [folder / f"s-{i:03d}.tar" for i in range(len(counts))]
        self.samples = {}
        for path, count in zip(self.paths, counts, strict=True):
            members = []
            for _ in range(count):
                key = f"{prefix}{len(self.samples):06d}"
                if messy:
                    key = rng.choice(["", "./", "d.v1/", "é" * 60 + "/"]) + key
                fields = {"bin": rng.randbytes(rng.randint(*sizes))}
                if with_class and (not messy or rng.random() < 0.7):
                    fields["cls"] = b"%d" % len(self.samples)
                for field, data in fields.items():
                    members.append((f"{key}.{field}", data))
                    if messy and rng.random() < 0.2:
                        members.append(rng.choice(CLUTTER))
                self.samples[key] = fields
            path.write_bytes(tar_bytes(members, rng.choice(FORMATS) if messy else FORMATS[1]))
        self.total_bytes = sum(path.stat().st_size for path in self.paths)

    def at(self, base=None):
        return f"{base or self.folder}/s-{{000..{len(self.paths) - 1:03d}}}.tar"

    def check(self, batches):
        """Assert that the batches hold every sample once, with the right bytes."""
        seen = []
        for batch in batches:
            for i, key in enumerate(batch["__key__"]):
                fields = {name: column[i] for name, column in batch.items() if name[0] != "_"}
                assert {k: v for k, v in fields.items() if v is not None} == self.samples[key]
                if not batch["__pad__"][i]:
                    seen.append(key)
        assert sorted(seen) == sorted(self.samples)


CLUTTER = [
    ("README", b"no dot"),
    ("d/README.md", b"# about"),
    ("folder.d", None),
    (".DS_Store", b"x" * 700),
    ("d/._a.jpg", b"fork"),
    ("__MACOSX/a.jpg", b"fork"),
    ("__meta__/stats.json", b"{}"),
]


def golden_dataset(folder):
    """The one that docs/order.md describes."""
    paths = [folder / f"{i}.tar" for i in range(3)]
    for path, ids in zip(paths, [range(40), range(40, 47), range(47, 72)], strict=True):
        path.write_bytes(tar_bytes((f"{i}.bin", bytes(100 * (i % 13))) for i in ids))
    return paths


def epoch_of(loader):
    """list() would ask for the length, and so have the shards indexed instead of scanned."""
    return list(iter(loader))


def keys_of(batches):
    return [batch["__key__"] for batch in batches]


def flat(lists):
    return [item for items in lists for item in items]


def plain(value):
    """A batch with lists for its tensors and arrays, so that == compares it."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def rows(batches):
    """The samples of dict batches, each as a dict."""
    columns = map(plain, batches)
    return [
        dict(zip(c, row, strict=True)) for c in columns for row in zip(*c.values(), strict=True)
    ]
