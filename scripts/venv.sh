# Sourced by the other scripts.

# Where CI runs, pip has a CPU build of this release. Any other would bring several gigabytes of CUDA.
TORCH=torch==2.13.0

# `use_venv EXTRAS` makes .venv if need be, installs modelport into it, and activates it.
use_venv() {
  cd "$(dirname "${BASH_SOURCE[0]}")/.."
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
  . .venv/bin/activate
  local stamp=".venv/installed-$1"
  if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing modelport[$1] into .venv" >&2
    if [[ $1 == *pytorch* ]] && ! python -m pip show --quiet torch 2>/dev/null; then
      echo "On Linux, PyTorch may bring 3 GB of CUDA. To avoid that, first install its CPU build into .venv." >&2
      python -m pip install --quiet $TORCH
    fi
    python -m pip install --quiet --editable ".[$1]"
    cp pyproject.toml "$stamp"
  fi
}

# `use_scratch` makes the folder $scratch, for environments that last as long as the script.
use_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  unset PYTHONDONTWRITEBYTECODE # uv compiles nothing, so every process would compile its imports anew
}

run_tests() { python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"; }
