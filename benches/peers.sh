#!/usr/bin/env bash
# Installs the peers, runs everyone on the same rows, checks the answers and prints the tables.
# The first argument may be `scale`, for how slotlog alone grows, `analyses`, `serve` or `commands`.
# Try --help with any.
set -euo pipefail
cd "$(dirname "$0")/.."

script=compare
if [[ "${1:-}" =~ ^(scale|analyses|serve|commands)$ ]]; then
  script=$1
  shift
fi

venv="${XDG_CACHE_HOME:-$HOME/.cache}/slotlog/peers"
[ -d "$venv" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet -r benches/peers/requirements.txt
program=$(cargo build --release --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
exec "$venv/bin/python" -B "benches/peers/$script.py" "$program" "$@"
