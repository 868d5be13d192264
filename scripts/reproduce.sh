#!/usr/bin/env bash
# The scaling figures of docs/results.md: four small Mantis sweeps, with three seeds each.
# If it is cut off, the same command resumes it.
#
#   scripts/reproduce.sh UCR_FOLDER_OR_ZIP [OUT] [FIGURES]
set -euo pipefail
PYTHON=${PYTHON:-.venv/bin/python} UCR=$1 OUT=${2:-outputs/reproduce} FIGURES=${3:-docs/images}
mkdir -p "$FIGURES"

sweep() {
    local name=$1 plot=$2
    "$PYTHON" train.py -m "experiment=${name}_mantis_small" seed=0,1,2 \
        "score.data.root='$UCR'" "out='$OUT/$name'"
    "$PYTHON" -m cauker.cli.report "$OUT/$name"
    cp "$OUT/$name/report_plots/set1-$plot.png" "$FIGURES/$name.png"
}

sweep data_scaling corpus_size
sweep model_scaling parameters
sweep time_scaling series_seen
sweep generators comparison
