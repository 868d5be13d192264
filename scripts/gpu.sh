#!/usr/bin/env bash
# All the work that needs a GPU, in order of need. Runs resume, so repeat a stage that was cut off.
#
#   scripts/gpu.sh [check] [paper_mantis] [best] [paper_moment]      (default: check)
#
#   PYTHON   an interpreter with the project and its peers (`make peers`); default .venv/bin/python
#   OUT      where results go; default outputs/gpu
#   UCR      a folder or zip to score on; without one, only the weights are written
#   DEVICE   cpu tries the script itself, on small inputs
set -euo pipefail
cd "$(dirname "$0")/.."
PYTHON=${PYTHON:-.venv/bin/python} OUT=${OUT:-outputs/gpu} DEVICE=${DEVICE:-cuda}
mkdir -p "$OUT"

small_benchmark=() small_run=()
if [[ $DEVICE == cpu ]]; then
    small_benchmark=(--quick)
    small_run=(trainer.max_steps=1 trainer.accumulate_grad_batches=1 batch_size=32)
else
    "$PYTHON" -c "import sys, torch; torch.cuda.is_available() or sys.exit('there is no CUDA device')"
fi
scoring=(score.enabled=false)
[[ -z ${UCR:-} ]] || scoring=("score.data.root='$UCR'")

status=0
for stage in "${@:-check}"; do
    case $stage in
    check)
        # A failed test must not cost the timings: time on a GPU is scarce.
        "$PYTHON" -m pytest -m cuda -q | tee "$OUT/tests.txt" || status=1
        "$PYTHON" -m scripts.benchmark generator networks launches --device="$DEVICE" "${small_benchmark[@]}" |
            tee "$OUT/speed.md" || status=1
        ;;
    paper_mantis | best | paper_moment)
        "$PYTHON" train.py "experiment=$stage" "trainer.accelerator=$DEVICE" "out='$OUT/$stage'" \
            "${scoring[@]}" "${small_run[@]}"
        ;;
    *)
        echo "there is no stage $stage" >&2
        exit 2
        ;;
    esac
done
exit $status
