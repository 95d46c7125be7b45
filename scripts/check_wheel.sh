#!/bin/sh
# Installs a built wheel, or the given source, into a new environment. Then a bare `chasm run`
# must work in an empty folder, and so must the stages and the README's five steps.
#     sh scripts/check_wheel.sh ENVIRONMENT [git+file://...]
set -eu
unset PYTHONDONTWRITEBYTECODE
environment=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv --clear "$environment"
if [ $# -lt 2 ]; then
    mkdir "$scratch/source"  # a copy, so that no stale build folder gets into the wheel
    git ls-files -z | xargs -0 tar -c | tar -x -C "$scratch/source"
    "$environment/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" "$scratch/source"
    set -- "$1" "$scratch"/chasm_probing-*.whl
fi
"$environment/bin/pip" install --quiet --no-compile --constraint constraints.txt "$2"

mkdir "$scratch/empty"
cd "$scratch/empty"
# pip would leave numba's files behind, where they hide a later editable install.
export NUMBA_CACHE_DIR="$scratch/numba"
export CHASM_CACHE="${CHASM_CACHE:-$scratch/cache}"
"$environment/bin/chasm" run
"$environment/bin/chasm" status results | grep finished

"$environment/bin/python" - <<'END'
import numpy as np, chasm

table = chasm.load_corpus("sotu")[["text", "topic", "label"]].sample(400, random_state=0)
table.query("topic != 'taxes'").to_csv("corpus.csv", index=False)
table.query("topic == 'taxes'")[["text", "topic"]].to_csv("new.csv", index=False)
table.query("topic == 'taxes'")["label"].to_csv("truth.csv", index=False)
X, y = chasm.encode("MiniLM", table["text"]), table["topic"]
erased = chasm.LEACE().fit(X, y).transform(X)
assert chasm.Probe().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.5
assert np.allclose(erased[y == "taxes"].mean(axis=0), erased.mean(axis=0), atol=1e-5)
assert chasm.online_code(X, y).compression > 1 and chasm.INLP().fit(X, y).rank_ > 0
assert np.isfinite(chasm.log_odds(table["text"], y)["log_odds"]).all()
END
PATH="$environment/bin:$PATH"
chasm run corpus.csv --out own | grep Cross-Topic
chasm run corpus.csv --experiment systems --out own
chasm report own
test -f own/paper/leaderboard.tex
chasm fit corpus.csv --results own --out classifier
chasm sample new.csv --size 20 --out to-label.xlsx
python - <<'END'
import pandas as pd

sheet, truth = pd.read_excel("to-label.xlsx"), pd.read_csv("truth.csv")["label"]
sheet.assign(label=truth[sheet["row"]].array).to_excel("to-label.xlsx", index=False)
END
chasm adapt classifier new.csv --labels to-label.xlsx --out adapted
chasm predict adapted new.csv --out labelled.csv
chasm estimate labelled.csv --labels to-label.xlsx --out shares | grep Share
