"""S3, against a real server, and against a stand-in for what that cannot do."""

import contextlib
import json
import os
import socket
import time
from email.utils import formatdate
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import pytest

from shardfeed import Dataset, Error, Loader
from shardfeed._base import programs
from tests.support import minio
from tests.support.buckets import Gateway, error
from tests.support.orders import all_of, error_of
from tests.support.processes import run, wait_until
from tests.support.shards import Shards, epoch_of
from tests.support.stand_ins import Server, files_of

ODD = "a b+c/é日本 (1)&%41=~#"
SLOW = {"lanes": 2, "piece_size": "256KiB", "memory": "2MiB"}
VARIABLES = {
    "AccessKeyId": "aws_access_key_id",
    "SecretAccessKey": "aws_secret_access_key",
    "SessionToken": "aws_session_token",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, small, tidy):
    if not minio.PROGRAM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "minio is missing: see scripts/setup"
        )
    with contextlib.closing(minio.Minio(tmp_path_factory.mktemp("minio"))) as server:
        client = server.client()
        client.create_bucket(Bucket="data")
        extra = {f"{ODD}/": b"", f"{ODD}/old/x.tar": b"x", "tidy/all.txt": b"s-00{0..2}.tar"}
        for key, data in (
            files_of(small.folder, f"{ODD}/") | files_of(tidy.folder, "tidy/") | extra
        ).items():
            client.put_object(Bucket="data", Key=key, Body=data)
        yield server


@pytest.fixture
def s3(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_REGION", server.region)
    return server


@pytest.fixture
def keys(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.key_id)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret)


@pytest.fixture
def without_botocore(monkeypatch):
    monkeypatch.setattr(programs, "key_command", lambda: "")


def save_profile(keys, name="default", variable="AWS_SHARED_CREDENTIALS_FILE"):
    lines = ["# mine", "[other]", "aws_access_key_id = no", f"[{name}]"]
    lines += [f"{VARIABLES[field]} = {value}" for field, value in keys.items()]
    Path(os.environ[variable]).write_text("\r\n".join(lines), encoding="utf-8-sig")


@pytest.mark.parametrize("name", ["/s-{000..004}.tar", "/*.tar", "/s-00[0-4].tar", "/", ""])
def test_odd_keys(small, keys, reactor, name):
    with Loader(f"s3://data/{ODD}{name}", 16) as loader:
        assert epoch_of(loader) == all_of(small.at())
        assert loader.stats()["bytes_direct"] > 0


def test_lists_indexes_and_the_command(tidy, keys, s3, index_of):
    index = index_of("s3://data/t*/s-00[0-2].tar")
    s3.client().put_object(Bucket="data", Key="set.index", Body=index.read_bytes())
    assert all_of(Dataset("s3://data/tidy/all.txt", index="s3://data/set.index")) == all_of(
        tidy.at()
    )
    assert run("ls", "s3://data/tidy") == run("ls", tidy.at())


@pytest.mark.release_only
def test_a_listing_of_several_pages_gives_the_sizes(keys, s3, tmp_path):
    shards, client = Shards(tmp_path, [1] * 1010, sizes=(0, 9)), s3.client()
    for path in shards.paths:
        client.put_object(Bucket="data", Key=f"many/{path.name}", Body=path.read_bytes())
    for url in ["s3://data/many/*.tar", shards.at("s3://data/many")]:
        with Loader(url, 64) as loader:
            assert loader.state_dict()["shards"] == 1010
            assert loader.stats()["requests"] < 5 + 16 * 3 + 12 * 2  # pages, fingerprints, probes
            shards.check(epoch_of(loader))


def test_session_tokens_and_signed_headers(tidy, s3, monkeypatch):
    for field, value in s3.temporary_keys().items():
        monkeypatch.setenv(VARIABLES[field].upper(), value)
    headers = {"X-Amz-Request-Payer": " requester ", "x-amz-date-hint": "a  b", "X-Other": "1"}
    tidy.check(all_of(Dataset("s3://data/tidy/", headers=headers)))


def test_a_wrong_region_is_corrected(tidy, keys, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    tidy.check(all_of("s3://data/tidy/"))


def test_named_shards_need_no_right_to_list(small, s3, monkeypatch):
    statement = {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::data/*"]}
    save_profile(s3.temporary_keys(json.dumps({"Version": "2012-10-17", "Statement": [statement]})))
    assert all_of([small.at(f"s3://data/{ODD}")] * 2) == all_of([small.at()] * 2)
    assert "cannot list s3://data/tidy/*.tar" in error_of("s3://data/tidy/*.tar")


def test_a_profile_gives_keys_region_and_endpoint(tidy, server, monkeypatch, without_botocore):
    save_profile(server.temporary_keys(), "work")
    config = f"""
[default]
endpoint_url = http://127.0.0.1:1
[profile  work]
services = mine
region = {server.region}
[services mine]
s3 =
  endpoint_url = {server.url}
"""
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(config)
    monkeypatch.setenv("AWS_PROFILE", "work")
    tidy.check(all_of("s3://data/tidy/"))
    monkeypatch.setenv("AWS_PROFILE", "play")
    assert "the AWS profile 'play' is neither in" in error_of("s3://data/tidy/")


def test_keys_in_the_config_files_default_profile(tidy, s3, without_botocore):
    save_profile(s3.temporary_keys(), "profile default", "AWS_CONFIG_FILE")
    tidy.check(all_of("s3://data/tidy/"))


def test_a_folder_that_is_named_like_a_glob(tidy, keys, s3):
    s3.client().put_object(Bucket="data", Key="run[1]/a.tar", Body=tidy.paths[0].read_bytes())
    assert all_of("s3://data/run[1]") == all_of(tidy.paths[0])


def test_a_wrong_key(tidy, s3, without_botocore):
    save_profile({"AccessKeyId": s3.key_id, "SecretAccessKey": "hunter2"})
    message = error_of("s3://data/tidy/s-000.tar")
    assert "HTTP 403 (forbidden, SignatureDoesNotMatch)" in message and "hunter2" not in message


def test_no_keys(tidy, s3, without_botocore):
    assert "no credentials were found" in error_of("s3://data/tidy/")
    Path(os.environ["AWS_CONFIG_FILE"]).write_text("[default]\nrole_arn = arn:aws:iam::1:role/r")
    assert "pip install botocore" in error_of("s3://data/tidy/")


def test_a_public_bucket_needs_none(tidy, s3):
    client = s3.client()
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": "arn:aws:s3:::open*",
    }
    client.create_bucket(Bucket="open")
    client.put_bucket_policy(
        Bucket="open", Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )
    client.put_object(Bucket="open", Key="a.tar", Body=tidy.paths[0].read_bytes())
    assert all_of("s3://open") == all_of(tidy.paths[0])


def test_missing_things(keys):
    assert "s3://data/no.tar: HTTP 404 (not found, NoSuchKey)" in error_of("s3://data/no.tar")
    assert "NoSuchBucket" in error_of("s3://nowhere/*.tar")
    assert "no file matches" in error_of("s3://data/*.tar")
    assert "the folder has no shard" in error_of("s3://data/none/")


def test_botocores_chain(tidy, s3, stand_in, monkeypatch):
    """A container's credentials, which shardfeed itself knows nothing of."""
    keys = s3.temporary_keys()
    reply = keys | {"Token": keys["SessionToken"], "Expiration": "2100-01-01T00:00:00Z"}
    agent = stand_in(Server(lambda *request: (200, {}, json.dumps(reply).encode())))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{agent.url}/keys")
    tidy.check(all_of("s3://data/tidy/"))
    assert agent.statuses[200] > 0


def test_ranks_share_botocores_keys_and_their_reads(tidy, s3, stand_in, monkeypatch):
    keys = s3.temporary_keys()
    reply = keys | {"Token": keys["SessionToken"], "Expiration": "2100-01-01T00:00:00Z"}
    agent = stand_in(Server(lambda *request: (200, {}, json.dumps(reply).encode())))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{agent.url}/keys")
    with Loader(tidy.at("s3://data/tidy"), 4, rank=1, world_size=2) as second:
        monkeypatch.setenv("WANDB_SERVICE", "2-41-tcp-localhost-1")
        with Loader(tidy.at("s3://data/tidy"), 4, rank=0, world_size=2) as first:
            assert len(epoch_of(first)) == len(epoch_of(second)) == 26
    assert agent.statuses[200] == 1


def test_a_credential_process_runs_again_before_its_keys_expire(small, s3, tmp_path):
    keys, runs = s3.temporary_keys(), tmp_path / "runs"
    text = json.dumps(keys | {"Version": 1, "Expiration": "%s"})
    (tmp_path / "keys.sh").write_text(f"echo >>{runs}; printf '{text}' $(date -Iseconds -d +5sec)")
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(
        f"[default]\ncredential_process = sh {tmp_path}/keys.sh"
    )
    with Loader(small.at(f"s3://data/{ODD}"), 16, **SLOW) as loader:
        wait_until(lambda: small.check(epoch_of(loader)) or len(runs.read_text()) >= 2)
        assert loader.stats()["retries"] == 0


def test_a_credential_process_that_fails(s3):
    for command, cause in [
        ("echo log in again >&2; false", "log in again"),
        ("echo hunter2", "no JSON"),
    ]:
        Path(os.environ["AWS_CONFIG_FILE"]).write_text(f"[default]\ncredential_process = {command}")
        message = error_of("s3://data/tidy/")
        assert "cannot get credentials" in message and cause in message and "hunter2" not in message


def test_presigned_urls(tidy, server, tmp_path):
    def sign(seconds):
        return [
            server.client().generate_presigned_url(
                "get_object", {"Bucket": "data", "Key": f"tidy/{path.name}"}, seconds
            )
            for path in tidy.paths
        ]

    (tmp_path / "urls.txt").write_text("\n".join(sign(600)))
    assert all_of(sign(600)) == all_of(tmp_path / "urls.txt") == all_of(tidy.at())
    assert Loader(sign(600), 4).state_dict() == Loader(tidy.at(), 4).state_dict()
    message = error_of(sign(600)[0].replace("Expires=600", "Expires=601"))
    assert "presigned" in message and "Signature=" not in message


@pytest.fixture
def gateway(small, stand_in, monkeypatch):
    server = stand_in(Gateway(files_of(small.folder)))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://localhost:{server.server_port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "someone")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    return server


def test_botocore_agrees_with_the_gateway(gateway, monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))
    session = botocore.session.Session()
    gateway.needs_host = "PathStyleRequestNotAllowed"
    with pytest.raises(botocore.exceptions.ClientError, match=gateway.needs_host):
        session.create_client("s3").list_objects_v2(Bucket="bucket")
    config = botocore.config.Config(s3={"addressing_style": "virtual"})
    client = session.create_client("s3", config=config)
    pages = client.get_paginator("list_objects_v2").paginate(Bucket="bucket")
    assert [item["Key"] for page in pages for item in page["Contents"]] == sorted(gateway.files)
    gateway.faults["get"] = [error(400, "RequestTimeout")]
    reply = client.get_object(Bucket="bucket", Key="s-000.tar", Range="bytes=5-9")
    assert reply["Body"].read() == gateway.files["s-000.tar"][5:10]


@pytest.mark.parametrize("code", ["PathStyleRequestNotAllowed", "SecondLevelDomainForbidden"])
def test_an_endpoint_that_needs_the_bucket_in_the_host(small, gateway, code):
    gateway.needs_host = code
    small.check(all_of("s3://bucket/"))
    assert gateway.statuses.pop(400) > 0
    Path(os.environ["AWS_CONFIG_FILE"]).write_text("[default]\ns3 =\n  addressing_style = virtual")
    small.check(all_of("s3a://bucket/"))
    assert gateway.statuses[400] == 0


def test_a_directory_bucket_is_refused_by_name(no_internet):
    assert "directory buckets" in error_of("s3://data--use1-az4--x-s3/*.tar")


def test_request_timeouts_and_garbled_listings_pass(small, gateway):
    def cut(reply):
        return 200, {}, reply[2][: reply[2].rindex(b"<Size>")]

    failed = (200, *error(500, "InternalError")[1:])
    gateway.faults["list"] = [cut, (200, {}, b""), None, cut, failed]
    gateway.faults["get"] = [None, error(400, "RequestTimeout"), error(400, "RequestTimeout")] * 20
    assert all_of("s3://bucket/*.tar", **SLOW) == all_of(small.at(), **SLOW)
    assert gateway.faults == {"list": [], "get": []}
    gateway.faults["list"] = [cut] * 100
    assert "garbled" in error_of("s3://bucket/s*.tar", retry_timeout=0.1)
    gateway.faults["list"] = [(200, {}, b"<Welcome/>")]
    assert "check the endpoint" in error_of("s3://bucket/s-*.tar")


@pytest.mark.parametrize("lists_other_tags", [False, True])
def test_a_listing_may_have_other_etags_but_hides_no_change(tmp_path, gateway, lists_other_tags):
    shards = Shards(tmp_path, [30] * 40, sizes=(2000, 2000))
    gateway.files = files_of(tmp_path)
    gateway.dates = dict.fromkeys(gateway.files, gateway.dates["s-000.tar"])
    gateway.page, gateway.lists_other_tags = 100, lists_other_tags
    shards.check(all_of("s3://bucket/"))
    # This shard is not read before the batches come near it.
    with Loader("s3://bucket/*.tar", 4, shuffle=False, memory="1MiB") as loader:
        gateway.write("s-037.tar", gateway.files["s-000.tar"])
        with pytest.raises(Error, match=r"s-037\.tar.*changed during the run"):
            epoch_of(loader)


def test_errors_quote_the_service_and_name_the_remedy(gateway):
    def message_for(reply):
        gateway.faults["get"] = [reply] * 20
        return error_of("s3://bucket/s-000.tar")

    date = formatdate(time.time() + 3600, usegmt=True)
    message = message_for(error(403, "RequestTimeTooSkewed", "It is too large.", Date=date))
    assert '"It is too large."' in message and "clock is 60 minutes behind" in message
    assert "x-amz-request-payer: requester" in message_for(error(403, "AccessDenied"))


def test_keys_outlive_a_renewal_that_finds_none(small, s3, tmp_path, monkeypatch):
    """The second run misses, as botocore does with an instance's metadata service."""
    runs = tmp_path / "runs"
    keys = json.dumps(s3.temporary_keys() | {"Version": 1, "Expiration": "%s"})
    (tmp_path / "keys.sh").write_text(
        f"echo >>{runs}; [ $(wc -l <{runs}) = 2 ] && echo {{}} && exit\n"
        f"printf '{keys}' $(date -Iseconds -d +4sec)"
    )
    monkeypatch.setenv("SHARDFEED_AWS_KEY_COMMAND", f"sh {tmp_path}/keys.sh")
    with Loader(small.at(f"s3://data/{ODD}"), 16, **SLOW) as loader:
        wait_until(lambda: small.check(epoch_of(loader)) or len(runs.read_text()) >= 2)
        small.check(loader)


def test_a_metadata_service_that_is_missed_at_first(tidy, s3, stand_in, monkeypatch):
    keys = s3.temporary_keys()
    keys |= {"Code": "Success", "Token": keys["SessionToken"], "Expiration": "2100-01-01T00:00:00Z"}
    misses = [(500, {}, b"")] * 2

    def answer(path, query, headers):
        text = json.dumps(keys) if path.endswith("/role") else "role"
        return misses.pop() if misses else (200, {}, text.encode())

    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", stand_in(Server(answer)).url)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    tidy.check(all_of("s3://data/tidy/"))
    assert not misses
