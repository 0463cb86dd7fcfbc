#!/bin/sh
# Usage: check_exports.sh NM LIBRARY HEADER
# The library must export exactly the functions that the header marks with SF_API.
set -eu

declared=$(sed -n 's/^SF_API [^(]*[ *]\(sf_[a-z_]*\)(.*/\1/p' "$3" | sort)
# Names with a leading underscore are the toolchain's.
exported=$("$1" -D --defined-only "$2" | awk '$3 !~ /^_/ { print $3 }' | sort)

if [ -z "$declared" ] || [ "$declared" != "$exported" ]; then
    echo "declared or exported, but not both:"
    printf '%s\n' "$declared" "$exported" | sort | uniq -u
    exit 1
fi
