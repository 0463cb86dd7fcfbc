"""shardfeed info."""

import gzip
import json
import statistics

import pytest

from tests.support.processes import run
from tests.support.shards import Shards, tar_bytes


def info(*arguments):
    return json.loads(run("info", "--json", *arguments))


def true_fields(shards):
    sizes = {}
    for fields in shards.samples.values():
        for name, data in fields.items():
            sizes.setdefault(name, []).append(len(data))
    return {
        name: pytest.approx(
            {
                "share_of_samples": len(each) / len(shards.samples),
                "share_of_bytes": sum(each) / sum(map(sum, sizes.values())),
                "min_bytes": min(each),
                "mean_bytes": statistics.mean(each),
                "max_bytes": max(each),
            }
        )
        for name, each in sizes.items()
    }


def compress(shards, folder):
    for path in shards.paths:
        (folder / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))


def test_a_small_dataset_is_counted_exactly_wherever_it_lies(small, tmp_path, nginx, faulty):
    compress(small, tmp_path)
    packed_bytes = sum(path.stat().st_size for path in tmp_path.iterdir())
    (tmp_path / "shards.txt").write_text("\n".join(map(str, small.paths)))
    for url, stored_bytes in [
        (small.at(), small.total_bytes),
        (small.folder, small.total_bytes),
        (tmp_path / "shards.txt", small.total_bytes),
        (small.at(nginx(small.folder).url), small.total_bytes),
        (small.at(faulty(small.folder, "--error-rate 0.2").url), small.total_bytes),
        (f"{small.at(tmp_path)}.gz", packed_bytes),
    ]:
        assert info(url) == {
            "format": "tar",
            "shards": 5,
            "bytes": stored_bytes,
            "unpacked_bytes": small.total_bytes,
            "unpacked_estimated": False,
            "samples": 1001,
            "estimated": False,
            "samples_read": 1001,
            "fields": true_fields(small),
        }


def test_a_large_dataset_is_estimated_unless_it_has_an_index(large, nginx, index_of):
    url = large.at(nginx(large.folder).url)
    found = info(url)
    assert (found["shards"], found["bytes"], found["estimated"]) == (8, large.total_bytes, True)
    assert found["samples"] == pytest.approx(3200, rel=0.08) and found["samples_read"] < 400
    assert found["fields"]["bin"]["mean_bytes"] == pytest.approx(27_500, rel=0.08)
    assert found["fields"]["cls"]["share_of_samples"] == 1
    assert "about" in run("info", url).decode()
    indexed = info(url, "--index", index_of(large.at()))
    assert (indexed["samples"], indexed["estimated"]) == (3200, False)


def test_the_first_samples_do_not_bias_the_estimate(tmp_path, nginx):
    members = [(f"{i}.jpg", bytes(40_000)) for i in range(300)]
    members += [(f"{i}.txt", bytes(3500)) for i in range(300, 3300)]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    found = info(f"{nginx(tmp_path).url}/a.tar")
    assert found["estimated"] and found["samples"] == pytest.approx(3300, rel=0.1)
    assert found["fields"]["txt"]["share_of_samples"] == pytest.approx(10 / 11, abs=0.02)


def test_many_small_shards(tmp_path):
    found = info(Shards(tmp_path, [10] * 200).at())
    assert found["shards"] == 200 and found["samples"] == pytest.approx(2000, rel=0.1)


def test_large_compressed_shards_and_pipes(large, tmp_path, nginx):
    compress(large, tmp_path)
    for url in [f"{large.at(nginx(tmp_path).url)}.gz", f"pipe:cat {large.at()}"]:
        found = info(url)
        assert found["estimated"] and found["samples"] == pytest.approx(3200, rel=0.05)
        assert found["unpacked_bytes"] == pytest.approx(large.total_bytes, rel=0.05)
    one = info(f"pipe:cat {large.paths[0]}")
    assert (one["bytes"], one["samples"], one["estimated"]) == (None, 400, False)


def test_inner_tars_are_fields(tmp_path, nginx):
    inner = tar_bytes((f"{i}.inner", bytes(2000)) for i in range(40))
    members = [(f"{i}.txt", b"1") for i in range(20)] + [
        (f"{i}.tar", inner) for i in range(20, 220)
    ]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    found = info(f"{nginx(tmp_path).url}/a.tar")
    assert set(found["fields"]) == {"txt", "tar"} and found["samples"] == pytest.approx(
        220, rel=0.1
    )


def test_the_table(tmp_path):
    members = [("a.JPG", bytes(1000)), ("a.\x1bc", b""), ("b.jpg", bytes(3000))]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    assert run("info", tmp_path / "a.tar").decode().splitlines() == [
        "shards   1",
        "size     6.7 kB",
        "samples  2",
        "",
        "field  of samples  of bytes   smallest       mean    largest",
        "jpg        100.0%    100.0%     1.0 kB     2.0 kB     3.0 kB",
        "?c          50.0%      0.0%        0 B        0 B        0 B",
    ]


def test_odd_and_bad_shards(tmp_path):
    path = tmp_path / "a.tar"
    assert "No such file" in run("info", path, status=1)
    path.write_bytes(tar_bytes([("README", b"1")]))
    assert (info(path)["samples"], info(path)["fields"]) == (0, {})
    path.write_bytes(tar_bytes((f"cat.{i}.jpg", b"1") for i in range(300)))
    assert "and over 224 more" in run("info", path).decode()
    path.write_bytes(path.read_bytes()[:5000])
    assert "truncated" in run("info", path, status=1)
