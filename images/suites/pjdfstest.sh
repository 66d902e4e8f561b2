# shellcheck shell=sh
add_user tests 1001
export NO_COLOR=1
if [ -n "$CASES" ]; then
    # shellcheck disable=SC2046 # a word for each case
    exec "$SUITE" --path "$MOUNT" --exact $(echo "$CASES" | sed 's/^/pjdfstest::tests::/')
fi
# shellcheck disable=SC2086 # a word for each pattern
exec "$SUITE" --path "$MOUNT" $SELECTION
