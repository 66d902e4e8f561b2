# shellcheck shell=sh
# fstests mounts two folders of the export by itself. Neither shares a cache with the other, or with the work folder.
mkdir -p test scratch /fstests/test /fstests/scratch /fstests/bin /fstests/lib
chmod 777 test scratch
add_user fsgqa 1001
add_user fsgqa2 1002
add_user 123456-fsgqa 1003
ln -sf /usr/bin/gawk /fstests/bin/awk
export PATH="/fstests/bin:$PATH" FSTYP=nfs RESULT_BASE=/fstests/results
export TEST_DEV="$FOLDER/test" TEST_DIR=/fstests/test SCRATCH_DEV="$FOLDER/scratch" SCRATCH_MNT=/fstests/scratch
export NFS_MOUNT_OPTIONS="-o $MOUNT_OPTIONS,nosharecache"
export TEST_FS_MOUNT_OPTS="$NFS_MOUNT_OPTIONS"
# fstests has a variable of this name, and would take the host's own settings from local.config.
unset MOUNT_OPTIONS
export HOST_OPTIONS=/dev/null
cd "$SUITE" || exit

# Debian 13 has renamed this library, and a build from elsewhere asks for its old name.
ln -sf /usr/lib/x86_64-linux-gnu/libaio.so.1t64 /fstests/lib/libaio.so.1
export LD_LIBRARY_PATH="/fstests/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# A case whose program cannot start would fail on every kernel, and so pass for a known failure.
for program in src/feature ltp/fsstress ltp/fsx; do
    lacked=$(LD_TRACE_LOADED_OBJECTS=1 "$program" 2>&1 | grep -m 1 'not found' | tr -d '\t')
    if [ -n "$lacked" ]; then
        echo "$program cannot start ($lacked); name its Debian package under packages, or build on Debian" >&2
        exit 1
    fi
done

list() {
    for kind in generic nfs; do
        sed -n "s|^[0-9]|$kind/&|p" "tests/$kind/group.list"
    done
}

names=$(cases_to_run list) || exit
# shellcheck disable=SC2086 # a word for each case
announce $names && exec ./check $names
