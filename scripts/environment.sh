# Sourced by the wrappers, which set $root. On first use, `prepare [EXTRA]` makes .venv and
# installs the project into it.

# Where bootstrap.py may link Debian's MPICH under the name that mpi4py needs.
export LD_LIBRARY_PATH="$root/.venv/mpich${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

prepare() {
    stamp="$root/.venv/ready-${1:-plain}"
    { echo "$root"; cat "$root/pyproject.toml"; } | cmp -s - "$stamp" && return
    for python in ${PYTHON:-python3 python3.15 python}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; then
            "$python" "$root/scripts/bootstrap.py" "${1:-}" </dev/null >&2 || exit
            return
        fi
    done
    echo "farm: Python 3.15 or later is needed; install it, or name it in PYTHON" >&2
    exit 2
}
