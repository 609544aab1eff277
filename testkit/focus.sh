#!/usr/bin/env bash
# Has the FinOps Foundation's validator judge FOCUS exports. Usage: focus.sh PROGRAM
set -euo pipefail

program=$(realpath "$1")
records=$(realpath "$(dirname "$0")/../testdata/usage")
prefix="${XDG_CACHE_HOME:-$HOME/.cache}/admitd/focus-validator"

if [ ! -x "$prefix/bin/focus-validator" ]; then
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "the FOCUS validator needs Python 3.12; put micromamba, mamba or conda on PATH" >&2
    exit 1
  }
  "$installer" create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" python=3.12 pip
  # The validator needs NumPy 1, which the newest PyArrow refuses.
  "$prefix/bin/pip" install --quiet --root-user-action=ignore focus-validator==2.2.1 pyarrow==21.0.0
fi

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
echo 'policies: {gpu-quota: {models: {other: {resource: example.com/gpu, hourlyCost: 1}}}}' >"$work/no-prices.yaml"

# The validator looks for its list of currencies below the working directory.
cd "$prefix/lib/python3.12/site-packages"

# USAGE_MEASUREMENT_SUPPORTED holds too, but its rules read a column that only providers with discounts have.
criteria=ACCOUNT_NAMING_SUPPORTED,TAGGING_SUPPORTED
criteria+=,BILLING_BASED_ON_PROVISIONED_RESOURCES_SUPPORTED,RESOURCE_TYPE_ASSIGNMENT_SUPPORTED

# Fails on any rule but the one that wants an invoice, of which admitd has none.
validate() {
  "$program" usage --state "example=$records" -o focus "$@" >"$work/export.csv" 2>/dev/null
  "$prefix/bin/focus-validator" --data-file "$work/export.csv" --validate-version 1.2 --block-download \
    --applicability-criteria "$criteria" >"$work/verdict" 2>&1 || true
  grep '^Total:' "$work/verdict" || { cat "$work/verdict" && return 1; }
  if grep ': FAIL' "$work/verdict" | grep -v 'InvoiceId-C-005-C'; then
    return 1
  fi
}

validate --month 2026-11
# All figures of this day are whole numbers, and without prices all costs are 0.
validate --from 2026-11-01 --to 2026-11-01 --prices "$work/no-prices.yaml"
