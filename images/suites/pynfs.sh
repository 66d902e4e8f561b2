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

# pynfs spends most of its time in looking at itself: it reads the source of its whole stack to tag each call, and lists
# its own methods for each attribute of a reply. This runs it with cheaper ways to the same answers.
quick_start='
import functools, inspect, os, sys, traceback
sys.argv[0] = "testserver.py"
sys.path[:1] = [os.getcwd(), os.path.abspath("lib")]
import testserver, nfs4lib

def stack(context: int = 1) -> list[inspect.FrameInfo]:
    frames = traceback.walk_stack(sys._getframe(1))
    return [inspect.FrameInfo(it, it.f_code.co_filename, line, it.f_code.co_name, None, None) for it, line in frames]

inspect.stack = stack
if hasattr(nfs4lib, "get_attrunpacker"):
    nfs4lib.get_attrunpacker = functools.lru_cache(maxsize=1)(nfs4lib.get_attrunpacker)
testserver.main()'

names=$(cases_to_run list) || exit
# shellcheck disable=SC2086 # a word for each case
announce $names && exec python3 -c "$quick_start" "$FOLDER" "$@" --maketree --rundeps --showomit --verbose $names
