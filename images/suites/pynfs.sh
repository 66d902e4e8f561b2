# shellcheck shell=sh
# pynfs speaks to the server itself, in the mount's version.
case $MOUNT_OPTIONS in
    vers=4.0,*) tree=nfs4.0 && set -- --secure ;;
    vers=4.1,*) tree=nfs4.1 && set -- --minorversion=1 ;;
    *) tree=nfs4.1 && set -- --minorversion=2 ;;
esac
cd "$SUITE/$tree" || exit
# The tools image is read-only, and has no compiled modules.
export PYTHONPYCACHEPREFIX=/tmp/python

list() {
    python3 testserver.py --showcodesflags | sed 's/ FLAGS://; s/,//g'
}

names=$(cases_to_run list) || exit
# shellcheck disable=SC2086 # a word for each case
announce $names && exec python3 testserver.py "$FOLDER" "$@" --maketree --rundeps --showomit --verbose $names
