#!/usr/bin/env bash
# Mask 90% of the training labels, and see what it costs to read them as negative.
# Usage: pipeline.sh [FILE.arff]      Without a file, it uses generated data.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

data=${1:-$work/generated.arff}
[ $# -gt 0 ] || mlinc datasets generate classoverlap --rows 600 -q -o "$data"
mlinc split -q --data "$data" --test-rate 0.3 --train "$work/train.arff" --test "$work/test.arff"

for method in auto mlknn; do
  mlinc remove-labels -q --rate 0.9 --data "$work/train.arff" |
    mlinc train -q --method "$method" -o - |
    mlinc evaluate -q --model - --data "$work/test.arff" --json -o "$work/$method.json"
done

mlinc permutation-test "$work/auto.json" "$work/mlknn.json"
