# shellcheck shell=sh
# fstests mounts two folders of the export by itself. Neither shares a cache with the other, or with the work folder.
mkdir -p test scratch /fstests/test /fstests/scratch /fstests/bin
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

list() {
    for kind in generic nfs; do
        sed -n "s|^[0-9]|$kind/&|p" "tests/$kind/group.list"
    done
}

names=$(cases_to_run list) || exit
# shellcheck disable=SC2086 # a word for each case
announce $names && exec ./check $names
