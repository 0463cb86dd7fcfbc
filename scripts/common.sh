# Shared by the scripts beside it.
set -euo pipefail
cd "$(dirname "$0")/.."
SHARDFEED_VENV=$(realpath -ms "${venv:-${SHARDFEED_VENV:-.venv}}")
export SHARDFEED_VENV PATH="$SHARDFEED_VENV/bin:$PATH"

step() {
    printf '\n== %s\n' "$*" >&2
}

# configure FOLDER OPTION...: the project's own builds treat warnings as errors.
configure() {
    meson setup --reconfigure -Dwerror=true "$@" >/dev/null || meson setup --reconfigure "$@"
}

install_package() {
    pip install --quiet --disable-pip-version-check --no-build-isolation \
        --config-settings=build-dir="${package_build:-build/python}" "$@" .
}

# make_portable WHEEL FOLDER: writes a copy that holds its libraries. meson-python tags a wheel with
# the Python that built it, though the extension keeps to the stable ABI of 3.10.
make_portable() {
    local tagged log
    tagged=$(dirname "$1")/$(python -m wheel tags --remove --python-tag cp310 "$1")
    log=$(auditwheel repair --strip --wheel-dir "$2" "$tagged" 2>&1) || { echo "$log" >&2 && exit 1; }
}

# Older sanitizer runtimes crash under the address randomisation of newer kernels.
without_randomisation() {
    if setarch --addr-no-randomize true 2>/dev/null; then
        setarch --addr-no-randomize "$@"
    else
        "$@"
    fi
}
