#!/usr/bin/env bash
# The Mantis results of docs/results.md: scripts/reproduce.sh UCR_FOLDER_OR_ZIP [OUT]
# It takes about an hour on two cores with bfloat16, and resumes if it is cut off.
set -euo pipefail
PYTHON=${PYTHON:-.venv/bin/python} UCR=$1 OUT=${2:-outputs/reproduce}

train() {
    "$PYTHON" train.py "$@" "score.data.root='$UCR'"
}

train experiment=paper_mantis model=mantis_0.75m trainer.precision=auto "out='$OUT/paper'"
train -m experiment=data_scaling_mantis_small trainer.max_epochs=3 "out='$OUT/data'"
train -m experiment=generators_mantis_small data=cauker_100k trainer.max_epochs=1 seed=0,1 \
    "out='$OUT/generators'"
"$PYTHON" -m cauker.cli.report "$OUT"
