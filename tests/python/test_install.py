"""Each way to install, into clean environments."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.pictures import encoded, picture
from tests.support.processes import ROOT
from tests.support.shards import tar_bytes

pytestmark = [pytest.mark.release_only, pytest.mark.timeout(600)]

PACKAGE = "bindings/python/shardfeed/"
UNOPTIMISED = "-Csetup-args=-Doptimization=0"  # It compiles in less than half the time.


def call(*command, cwd="/", **variables):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "GIT_"))} | variables
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path / "clone"
    ignored = shutil.ignore_patterns(".git", ".venv", "build", "dist", "__pycache__", ".*_cache")
    shutil.copytree(ROOT, folder, ignore=ignored)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], [*who, "commit", "--no-gpg-sign", "-m", "test"]):
        call("git", *words, cwd=folder)
    return folder


def installed(folder, what, *flags):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", what, *flags)
    return folder / "bin"


USER = """
import importlib.util, sys, shardfeed
assert not importlib.util.find_spec("torch")
with shardfeed.Loader(sys.argv[1], 16, decode=True, num_workers=1) as loader:
    print(sum(sum(batch["cls"]) for batch in loader))
    print(open(f"/proc/{loader.stats()['server_pid']}/maps").read(), open("/proc/self/maps").read())
"""


def check_package_and_command(programs, url, **variables):
    """Returns the files that the trainer and its server have mapped."""
    variables["PATH"] = "/nowhere"
    assert len(call(programs / "shardfeed", "ls", url, **variables).split()) == 203
    total, *maps = call(programs / "python", "-c", USER, url, **variables).splitlines()
    assert int(total) == sum(range(203))
    return {line.split()[-1] for line in maps if ".so" in line}


def test_the_wheel_that_is_made_from_the_sdist_needs_no_system_library(
    clone, tidy, nginx, tmp_path
):
    call(clone / "scripts/wheel", tmp_path / "dist", UNOPTIMISED, SHARDFEED_VENV=sys.prefix)
    (wheel,), (sdist,) = (list((tmp_path / "dist").glob(name)) for name in ("*.whl", "*.tar.gz"))
    assert "-cp310-abi3-manylinux" in wheel.name
    for version in ("3.10", "3.14"):
        options = ["--no-index", "--only-binary=:all:", "--python-version", version]
        call(sys.executable, "-m", "pip", "download", *options, "--dest", tmp_path / version, wheel)
    tracked = set(call("git", "ls-files", cwd=clone).splitlines())
    with tarfile.open(sdist) as archive:
        members = {member.name.partition("/")[2] for member in archive if not member.isdir()}
    assert members == tracked | {"PKG-INFO"}
    in_wheel = zipfile.ZipFile(wheel).namelist()
    assert {name for name in in_wheel if name.startswith("shardfeed/") and name[-1] != "/"} == {
        *(name.removeprefix("bindings/python/") for name in tracked if name.startswith(PACKAGE)),
        "shardfeed/_native.abi3.so",
        "shardfeed/bin/shardfeed",
    }
    programs = installed(tmp_path / "venv", wheel, "--no-index")
    server = nginx(tidy.folder, tls=True)
    mapped = check_package_and_command(
        programs, tidy.at(server.url), CURL_CA_BUNDLE=str(server.certificate)
    )
    for library in ("curl", "uring", "archive", "jpeg", "jansson", "inih", "yaml", "isal"):
        (path,) = (path for path in mapped if f"/lib{library}" in path)
        assert "/shardfeed.libs/" in path

    env = {k: v for k, v in os.environ.items() if "CERT" not in k and "CA_BUNDLE" not in k}
    refusal = subprocess.run(
        [programs / "shardfeed", "ls", tidy.at(server.url)], env=env, capture_output=True
    )
    assert b"self-signed" in refusal.stderr.replace(b"self signed", b"self-signed")

    (tmp_path / "a.tar").write_bytes(tar_bytes([("a.jpg", encoded(picture(9, 9)))]))
    beside_torch = (
        "import sys, shardfeed; assert sys.argv[2] in shardfeed.__file__; "
        "loader = shardfeed.Loader(sys.argv[1], 1, image=shardfeed.Image('jpg', 4)); "
        "print(next(iter(loader))['jpg'].shape)"
    )
    site = str(next((tmp_path / "venv").glob("lib/*/site-packages")))
    shape = call(sys.executable, "-c", beside_torch, tmp_path / "a.tar", site, PYTHONPATH=site)
    assert shape == "torch.Size([1, 3, 4, 4])\n"


def test_pip_installs_from_a_git_url(clone, tidy, tmp_path, pytestconfig):
    if not pytestconfig.getoption("all_cases"):
        pytest.skip("this repeats the isolated build of the wheel's test; --all-cases runs it")
    programs = installed(tmp_path / "venv", f"git+file://{clone}", UNOPTIMISED)
    check_package_and_command(programs, tidy.at())


@pytest.fixture
def meson():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return lambda *words, **variables: subprocess.run(
        ["meson", *words],
        env=os.environ | {"PATH": path} | variables,
        capture_output=True,
        text=True,
    )


def test_a_c_trainer_builds_against_what_meson_installs(meson, tidy, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    options = [f"--prefix={prefix}", "--libdir=lib", "--buildtype=plain"]
    assert meson("setup", build, ROOT, *options).returncode == 0
    assert meson("install", "-C", build).returncode == 0
    shutil.rmtree(build)
    flags = call(
        "pkg-config", "--cflags", "--libs", "shardfeed", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig"
    )
    call("cc", ROOT / "examples/trainer.c", *flags.split(), "-o", tmp_path / "trainer")
    output = call(
        tmp_path / "trainer", tidy.at(), PATH=f"{prefix}/bin", LD_LIBRARY_PATH=f"{prefix}/lib"
    )
    assert output.startswith("rank 0 of 1: 203 samples")


@pytest.mark.parametrize(
    ("name", "package"), [("liburing", "liburing-dev"), ("libisal", "libisal-dev")]
)
def test_a_missing_library_stops_the_build_with_its_package(meson, tmp_path, name, package):
    for folder in call("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for path in Path(folder).glob("*.pc"):
            if path.stem != name and not (tmp_path / path.name).exists():
                (tmp_path / path.name).symlink_to(path)
    result = meson(
        "setup", tmp_path / "build", ROOT, PKG_CONFIG_LIBDIR=str(tmp_path), PKG_CONFIG_PATH=""
    )
    assert result.returncode != 0 and f"install {package}" in result.stdout
