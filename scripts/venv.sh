# Sourced by the other scripts. `use_venv EXTRAS` makes .venv if need be, installs modelport into it, and activates it.
use_venv() {
  cd "$(dirname "${BASH_SOURCE[0]}")/.."
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
  . .venv/bin/activate
  local stamp=".venv/installed-$1"
  if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing modelport[$1] into .venv" >&2
    # This release is a CPU build where CI runs. The extra alone would bring several gigabytes of CUDA.
    [[ $1 != *pytorch* ]] || python -m pip install --quiet torch==2.13.0
    python -m pip install --quiet --editable ".[$1]"
    cp pyproject.toml "$stamp"
  fi
}
