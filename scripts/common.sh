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

# Older sanitizer runtimes crash under the address randomisation of newer kernels.
without_randomisation() {
    if setarch --addr-no-randomize true 2>/dev/null; then
        setarch --addr-no-randomize "$@"
    else
        "$@"
    fi
}
