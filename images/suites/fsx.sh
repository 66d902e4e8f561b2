# shellcheck shell=sh
# Each case is a thousand operations from one seed.
list() {
    seq -f 'seed-%g all' 1000 | sed '1,4s/$/ quick/'
}

names=$(cases_to_run list) || exit
# shellcheck disable=SC2086 # a word for each case
announce $names
for name in $names; do
    if "$SUITE" -N 1000 -S "${name#seed-}" -P /tmp "$name" >/tmp/fsx.log 2>&1; then
        echo "ok - $name"
    else
        # Its log of operations comes before the first wrong byte.
        tail -n 10 /tmp/fsx.log >&2
        echo "not ok - $name"
    fi
done
