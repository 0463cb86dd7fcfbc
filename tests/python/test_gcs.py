import gzip
import json
import subprocess

import pytest

from shardfeed import Dataset, Error, Loader, Mix
from tests.support.buckets import Gcs
from tests.support.orders import all_of, error_of
from tests.support.stand_ins import files_of

SLOW = {"lanes": 2, "piece_size": "256KiB", "memory": "2MiB"}


@pytest.fixture
def gcs(small, stand_in, monkeypatch):
    server = stand_in(Gcs(files_of(small.folder)))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
    return server


@pytest.fixture
def service_account(gcs, tmp_path, monkeypatch, no_internet):
    gcs.token = "of-the-account"
    key = subprocess.run(["openssl", "genrsa", "1024"], capture_output=True, text=True, check=True)
    account = {"type": "service_account", "project_id": "p", "client_email": "reader@p.test"}
    account |= {"private_key": key.stdout, "token_uri": f"{gcs.url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))


def test_googles_client_agrees_with_the_stand_in(gcs, no_internet):
    from google.cloud import storage

    plain = gcs.files["s-002.tar"]
    gcs.files["s-002.tar"], gcs.gzipped = gzip.compress(plain), {"s-002.tar"}
    blobs = list(storage.Client().list_blobs("bucket"))
    assert {blob.name: blob.generation for blob in blobs} == gcs.generations
    assert blobs[0].download_as_bytes(start=5, end=9) == gcs.files["s-000.tar"][5:10]
    assert blobs[2].download_as_bytes(checksum=None) == plain
    assert blobs[2].download_as_bytes(raw_download=True, checksum=None) == gcs.files["s-002.tar"]


def test_googles_default_credentials_are_got_once_for_all_datasets(small, gcs, service_account):
    mix = Mix([Dataset(f"gcs://bucket/s-00[{i}].tar") for i in (0, 2, 3)], [1, 1, 1])
    assert len(all_of(mix, epoch_size=160)) == 10
    assert gcs.tokens_given == 1


def test_broken_default_credentials_matter_only_for_a_private_bucket(small, gcs, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/no/such.json")
    small.check(all_of("gs://bucket"))
    gcs.token = "secret"
    assert "DefaultCredentialsError: File" in error_of("gs://bucket/*.tar")


def test_new_metadata_is_no_change_but_a_new_generation_is(small, gcs):
    with Loader("gs://bucket", 16, **SLOW) as loader:
        batches = iter(loader)
        first = next(batches)
        gcs.metageneration += 1
        small.check([first, *batches])
        gcs.write("s-003.tar", gcs.files["s-003.tar"].replace(b"\xfe", b"\xfd"))
        with pytest.raises(Error, match=r"s-003\.tar.*its generation is new"):
            list(loader)


@pytest.mark.parametrize("name", ["*.tar", "s-{000..004}.tar"])
def test_objects_that_are_stored_with_gzip(small, gcs, name):
    gcs.files = {key: gzip.compress(data, 1) for key, data in gcs.files.items()}
    gcs.files["all.txt"], gcs.generations["all.txt"] = gzip.compress(name.encode()), 1
    gcs.dates["all.txt"], gcs.gzipped = 1, set(gcs.files)
    small.check(all_of("gs://bucket/all.txt"))
    gcs.drops_accept_encoding = True
    assert "came unpacked" in error_of(f"gs://bucket/{name}", on_error="skip")


def test_a_bucket_whose_requester_pays(small, gcs):
    gcs.requester_pays = True
    message = error_of("gs://bucket")
    assert '"Bucket is a requester pays bucket."' in message and "x-goog-user-project" in message
    small.check(all_of(Dataset("gs://bucket", headers={"x-goog-user-project": "mine"})))


@pytest.mark.parametrize("name", ["s-{000..004}.tar", "*.tar", ""])
def test_gcs_with_a_token(small, stand_in, monkeypatch, name):
    gcs = stand_in(Gcs(files_of(small.folder, "a b+é/"), "t0ken"))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs.url.removeprefix("http://"))
    url = f"gs://bucket/a b+é/{name}"
    assert "set GCS_OAUTH_TOKEN" in error_of(url)
    small.check(all_of(Dataset(url, headers={"Authorization": "Bearer t0ken"})))
    monkeypatch.setenv("GCS_OAUTH_TOKEN", "t0ken\n")
    assert all_of(url) == all_of(small.at())


def test_a_token_that_is_refused_in_mid_run_is_got_again(small, stand_in, tmp_path, monkeypatch):
    gcs = stand_in(Gcs(files_of(small.folder), "first"))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs.url)
    monkeypatch.setenv("SHARDFEED_GS_TOKEN_COMMAND", f"cat {tmp_path}/token")
    (tmp_path / "token").write_text("first\n")
    with Loader("gs://bucket", 16, **SLOW) as loader:
        batches = iter(loader)
        first = next(batches)
        (tmp_path / "next").write_text("second\n")
        (tmp_path / "next").replace(tmp_path / "token")
        gcs.token = "second"
        small.check([first, *batches])
    assert gcs.statuses[401] > 0
