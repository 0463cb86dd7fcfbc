"""Small datasets of JSON Lines for the tests."""

import json
import random
import subprocess

ENDINGS = {"gzip": ".gz", "zstd": ".zst", "bzip2": ".bz2", "xz": ".xz", "lz4": ".lz4"}
MARK = b"\xef\xbb\xbf"


def compress(tool, data):
    return subprocess.run([tool, "-c"], input=data, capture_output=True, check=True).stdout


class JsonLines:
    """Files with counts[i] rows each. Row n has "n", "text" and, unless n % 3 is 0, "Tag/s".

    Messy files have any of a UTF-8 mark, CRLF, blank lines, indents and no last line feed.
    """

    def __init__(self, folder, counts, *, length=lambda rng: rng.randint(0, 300), **options):
        rng = random.Random(options.get("seed", 0))
        tool = options.get("tool")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.ending = folder, options.get("ending", ".jsonl" + ENDINGS.get(tool, ""))
        self.paths = [folder / f"s-{i:03d}{self.ending}" for i in range(len(counts))]
        self.rows = []
        for path, count in zip(self.paths, counts, strict=True):
            lines = [self._line(rng, length(rng)) for _ in range(count)]
            data = mess_up(lines, rng) if options.get("messy") else b"\n".join([*lines, b""])
            path.write_bytes(compress(tool, data) if tool else data)
        self.total_bytes = sum(path.stat().st_size for path in self.paths)

    def _line(self, rng, length):
        n = len(self.rows)
        text = rng.randbytes(length // 2).hex()
        self.rows.append({"n": n, "text": f"é\n{text}"} | ({"Tag/s": [n, None]} if n % 3 else {}))
        return json.dumps(self.rows[-1], ensure_ascii=n % 2).encode()

    def at(self, base=None):
        return f"{base or self.folder}/s-{{000..{len(self.paths) - 1:03d}}}{self.ending}"


def mess_up(lines, rng):
    feed = rng.choice([b"\n", b"\r\n"])
    fillers = [b""] * 6 + [b" ", feed, b"\t " + feed, feed * 600]
    data = b"".join(rng.choice(fillers) + line + feed for line in lines)
    return rng.choice([b"", MARK]) + rng.choice([data, data.rstrip(), data + feed + b" "])


def golden_lines(folder):
    """The dataset that docs/order.md describes."""
    paths = [folder / f"{i}.jsonl" for i in range(3)]
    for path, ids in zip(paths, [range(40), range(40, 47), range(47, 72)], strict=True):
        path.write_text("".join(f'{{"n":{i},"x":"{"x" * 100 * (i % 13)}"}}\n' for i in ids))
    return paths
