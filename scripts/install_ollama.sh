#!/bin/sh
# Leaves an `ollama` command in the given virtual environment, for the test against a real server:
# the one on the PATH, or else conda-forge's build. Without either, that test is skipped.
set -eu
venv=$1

if found=$(command -v ollama); then
    ln -s "$found" "$venv/bin/ollama"
    exit 0
fi
for name in micromamba mamba conda; do
    tool=$(command -v "$name") || continue
    "$tool" create --quiet --yes --override-channels --channel conda-forge -p "$venv/ollama" \
        'ollama=*=cpu*'
    ln -s "$venv/ollama/bin/ollama" "$venv/bin/ollama"
    exit 0
done
echo "Found neither Ollama nor conda, so the test against a real server will be skipped." >&2
