#!/usr/bin/env bash
# Installs the peers, runs everyone on the same rows, checks the answers and prints the tables.
# The arguments go to peers/compare.py: try --help.
set -euo pipefail
cd "$(dirname "$0")/.."

venv="${XDG_CACHE_HOME:-$HOME/.cache}/slotlog/peers"
[ -d "$venv" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet -r benches/peers/requirements.txt
program=$(cargo build --release --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
exec "$venv/bin/python" -B benches/peers/compare.py "$program" "$@"
