import collections
import contextlib
import gc
import os
import signal
import subprocess
import tarfile

import pytest

from tests.support import processes
from tests.support.faulty import FaultServer
from tests.support.nginx import Nginx
from tests.support.shards import Shards, tar_bytes
from tests.support.stand_ins import Server
from tests.support.stuck_disk import StuckDisk

processes.use_test_server()

LAUNCHERS = ("SLURM_", "OMPI_", "PMI", "MV2_", "LOCAL_RANK", "NODE_RANK")
OWN_AND_ACCOUNTS = (
    "SHARDFEED_",
    "AWS_",
    "S3_",
    "HF_TOKEN",
    "HF_ENDPOINT",
    "HF_HUB_",
    "HF_OIDC_",
    "AZURE_",
    "IDENTITY_",
    "HUGGING_",
    "GCS_",
    "GOOGLE_",
    "CLOUDSDK_",
    "STORAGE_",
)


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="also the slow ones that add little")


def pytest_collection_modifyitems(config, items):
    """Keeps the cases whose numbers have an even count of set bits. Keeping every second case
    instead would lose one value of a parameter that has two."""
    seen, kept, left_out = collections.Counter(), [], []
    for item in items:
        test = item.nodeid.partition("[")[0]
        is_halved = item.get_closest_marker("halved") and not config.getoption("all_cases")
        (left_out if is_halved and seen[test].bit_count() % 2 else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


def pytest_collection_finish():
    # Each full collection would otherwise walk all of torch, transformers and Lightning.
    gc.freeze()


@pytest.fixture(autouse=True)
def server_socket(tmp_path_factory, monkeypatch, caplog, request):
    """Each test has its own server, which must not crash, leak or trip a sanitizer."""
    folder = tmp_path_factory.mktemp("server")
    for name in list(os.environ):
        launcher = name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE") or name.startswith(LAUNCHERS)
        if launcher or name.lower().endswith("_proxy") or name.startswith(OWN_AND_ACCOUNTS):
            monkeypatch.delenv(name)
    # No test may find the user's accounts, or ask a cloud's metadata address for one.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    for name in [
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "BOTO_CONFIG",
        "CLOUDSDK_CONFIG",
        "HF_HOME",
    ]:
        monkeypatch.setenv(name, str(folder / name.lower()))
    monkeypatch.setenv("SHARDFEED_SERVER", str(folder / "socket"))
    monkeypatch.setenv("SHARDFEED_CACHE", str(folder / "cache"))
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={folder}/report:handle_abort=1")
    monkeypatch.setenv("TSAN_OPTIONS", f"log_path={folder}/report")
    monkeypatch.setenv("UBSAN_OPTIONS", f"log_path={folder}/report:print_stacktrace=1")
    yield folder / "socket"
    for pid in processes.servers_at(folder):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        processes.wait_until(lambda pid=pid: not processes.status(pid))
    assert "".join(report.read_text() for report in folder.glob("report*")) == ""
    if not request.node.get_closest_marker("kills_server"):
        assert not [r for r in caplog.get_records("call") if "server died" in r.getMessage()]


@pytest.fixture(params=["io_uring", "epoll"])
def reactor(request, monkeypatch):
    if request.param == "io_uring" and not processes.io_uring_is_allowed():
        if os.environ.get("CI"):
            pytest.fail("CI needs io_uring")
        pytest.skip("this system refuses io_uring")
    monkeypatch.setenv("SHARDFEED_IO", request.param)
    return request.param


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """About 4 MB in uneven shards, one of them empty."""
    return Shards(tmp_path_factory.mktemp("small"), [300, 0, 41, 500, 160], messy=True)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """About 100 MB of 30 kB samples."""
    return Shards(tmp_path_factory.mktemp("large"), [400] * 8, sizes=(10_000, 45_000))


@pytest.fixture
def nginx():
    with contextlib.ExitStack() as stack:
        yield lambda root, **options: stack.enter_context(Nginx(root, **options))


@pytest.fixture
def faulty():
    with contextlib.ExitStack() as stack:
        yield lambda root, flags="": stack.enter_context(
            contextlib.closing(FaultServer(root, *flags.split()))
        )


@pytest.fixture(scope="session")
def tidy(tmp_path_factory):
    """203 samples that all have "bin" and "cls", whose class is the key's number."""
    return Shards(tmp_path_factory.mktemp("tidy"), [90, 13, 100])


@pytest.fixture
def index_of(tmp_path_factory):
    def index_of(url):
        path = tmp_path_factory.mktemp("index") / "shards.index"
        processes.run("index", url, "-o", path)
        return path

    return index_of


@pytest.fixture
def huge(tmp_path, nginx):
    """The URL of a remote shard of over 1 GiB, which is all but a hole."""
    member = tarfile.TarInfo("hole.bin")
    member.size = 2**30
    with open(tmp_path / "huge.tar", "wb") as file:
        file.write(tar_bytes((f"{i}.bin", b"") for i in range(20))[:-1024] + member.tobuf())
        file.truncate(file.tell() + member.size + 1024)
    return f"{nginx(tmp_path).url}/huge.tar"


@pytest.fixture
def handle():
    """Sets a signal's handler until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda number, handler: stack.callback(
            signal.signal, number, signal.signal(number, handler)
        )


@pytest.fixture
def stand_in():
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(contextlib.closing(server))


@pytest.fixture
def no_internet(stand_in, monkeypatch):
    """For tests that run a service's own library, which must reach nothing but the stand-ins."""
    proxy = stand_in(Server(lambda *request: (403, {}, b"")))
    monkeypatch.setenv("https_proxy", proxy.url)
    yield
    assert not proxy.statuses


@pytest.fixture
def preload(tmp_path, monkeypatch):
    """Builds a C file of tests/support, and has the server load it."""

    def preload(name):
        library, source = tmp_path / f"{name}.so", processes.ROOT / f"tests/support/{name}.c"
        subprocess.run(
            ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True
        )
        monkeypatch.setenv("LD_PRELOAD", str(library))
        monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0")

    return preload


@pytest.fixture
def stuck_disk(tmp_path, monkeypatch, preload):
    """Has the server's `call` hang on the paths that match `pattern`, within `with disk:`."""

    def prepare(call, pattern):
        preload("stuck_disk")
        monkeypatch.setenv("STUCK_WHILE", str(tmp_path / "cause"))
        monkeypatch.setenv("STUCK_CALL", call)
        monkeypatch.setenv("STUCK_PATH", str(pattern))
        return StuckDisk(tmp_path / "cause")

    return prepare
