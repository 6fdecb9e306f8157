#!/usr/bin/env bash
# Installs from each given source into a new environment outside the checkout, and runs the demo there.
set -euo pipefail
demo="$(cd "$(dirname "$0")/.." && pwd)/examples/demo.py"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

for source in "$@"; do
    echo "== $source"
    "${PYTHON:-python3}" -m venv --clear env
    env/bin/pip install --quiet --disable-pip-version-check "$source"
    installed="$(env/bin/pip freeze | cut -d' ' -f1 | cut -d= -f1 | xargs)"
    [ "$installed" = "anyshape numpy" ] || { echo "unexpected packages: $installed"; exit 1; }
    ls env/lib/*/site-packages/anyshape/{py.typed,_core.pyi} > /dev/null
    env/bin/python "$demo"
done
