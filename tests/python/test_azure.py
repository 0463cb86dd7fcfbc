from datetime import datetime, timezone
from urllib.parse import parse_qs, quote

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.buckets import Azure
from tests.support.orders import all_of, error_of
from tests.support.stand_ins import files_of

ODD = "a b+é&c"
SAS = f"sv=2023-11-03&sr=c&sp=rl&sig={quote(Azure.signature, '')}"


@pytest.fixture
def azure(small, stand_in, monkeypatch, no_internet):
    others = {f"{ODD}/old.tar/x.tar": b"x", "all.txt": f"{quote(ODD)}/*.tar".encode()}
    server = stand_in(Azure(files_of(small.folder, f"{ODD}/") | others))
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", server.connection)
    return server


def test_azures_client_agrees_with_the_stand_in(azure):
    from azure.core.exceptions import ResourceNotFoundError
    from azure.storage.blob import ContainerClient, generate_container_sas

    expiry = datetime(2100, 1, 1, tzinfo=timezone.utc)
    sas = generate_container_sas("acct", "box", azure.key, permission="rl", expiry=expiry)
    azure.signature = parse_qs(sas)["sig"][0]
    key = f"{ODD}/s-000.tar"
    for credential in [sas, {"account_name": "acct", "account_key": azure.key}]:
        client = ContainerClient(azure.endpoint, "box", credential)
        assert {blob.name for blob in client.list_blobs() if blob.size} == set(azure.files)
        assert client.download_blob(key, 5, 5).readall() == azure.files[key][5:10]
    with pytest.raises(ResourceNotFoundError):
        ContainerClient(azure.endpoint, "box").download_blob(key)
    assert all_of(f"{azure.endpoint}/box/all.txt?{sas}")


@pytest.mark.parametrize(
    "url",
    [
        f"az://box/{ODD}/s-{{000..004}}.tar",
        f"az://box@acct/{ODD}",
        f"abfss://box@acct.dfs.core.windows.net/{ODD}/*.tar",
        "abfs://box/**/s-00?.tar",
    ],
)
def test_each_way_to_name_it_with_the_accounts_key(small, azure, monkeypatch, url):
    monkeypatch.setenv("AZURE_STORAGE_KEY", azure.key)
    assert all_of(url) == all_of(small.at())


def test_a_sas_in_the_url_or_the_environment(small, azure, monkeypatch):
    folder = f"{azure.endpoint}/box/{quote(ODD)}"
    with Loader(f"{folder}/*.tar?{SAS}", 16, cache_size="9MB") as loader:
        small.check(loader)
    with Loader(f"{folder}?{SAS}&se=later", 16, cache_size="9MB") as loader:
        small.check(loader)
        assert loader.stats()["bytes_fetched"] == 0
    small.check(all_of(f"{folder}/s-{{000..004}}.tar?{SAS.replace('sr=c', 'sr=b')}"))
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", f"?{SAS}\n")
    small.check(all_of("az://box/all.txt"))
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", "sv=1&sig=hunter2%2B")
    message = error_of("az://box/*/*.tar")
    assert '"The signature ... is wrong."' in message and "SAS has not expired" in message
    assert "hunter2" not in message


def test_azure_identity_is_asked_only_for_a_private_container(small, azure, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{azure.url}/identity")
    monkeypatch.setenv("IDENTITY_HEADER", "secret")
    azure.is_private = False
    small.check(all_of(f"az://box/{ODD}"))
    assert azure.tokens_given == 0
    azure.is_private = True
    small.check(all_of(Dataset(f"az://box/{ODD}/*.tar"), seed=1))
    assert azure.tokens_given == 1


def test_what_is_missing_is_named(azure, monkeypatch):
    message = error_of("az://box/*/*.tar")
    assert "needs credentials" in message and "not fully configured" in message
    monkeypatch.setenv("AZURE_STORAGE_KEY", "not base64")
    assert "key is malformed" in error_of("az://box/a.tar")
    monkeypatch.setenv("AZURE_STORAGE_KEY", azure.key)
    assert "BlobNotFound" in error_of("az://box/a.tar")
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING")
    with pytest.raises(Error, match="AZURE_STORAGE_ACCOUNT_NAME"):
        Loader("az://box/a.tar", 4)
