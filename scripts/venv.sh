# Sourced by the other scripts. `use_venv EXTRAS` makes .venv if need be, installs modelport into it, and activates it.
use_venv() {
  cd "$(dirname "${BASH_SOURCE[0]}")/.."
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
  . .venv/bin/activate
  local stamp=".venv/installed-$1"
  if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing modelport[$1] into .venv" >&2
    python -m pip install --quiet --editable ".[$1]"
    cp pyproject.toml "$stamp"
  fi
}
