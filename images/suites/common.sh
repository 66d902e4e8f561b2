# shellcheck shell=sh
# The start of each script that runs a suite which kmatrix knows by name. $SUITE is the user's folder or program, and
# $FOLDER is the work folder as the server names it.

# Prints the names of the cases to run. Unless $CASES has them, the arguments are a command that prints a line for
# each case, with its name and its groups. The words of $SELECTION choose among those, and `noWORD` leaves some out.
cases_to_run() {
    if [ -n "$CASES" ]; then
        echo "$CASES"
        return
    fi
    "$@" | /busybox/awk -v selection="$SELECTION" -v part="$PART" -v parts="$PARTS" '
        BEGIN { count = split(selection, words) }
        {
            wanted = 0
            for (word = 1; word <= count; word++)
                for (field = 1; field <= NF; field++)
                    if (words[word] == $field || words[word] == "no" $field) {
                        wanted = words[word] == $field
                        known[word] = 1
                    }
            if (wanted && chosen++ % parts == part - 1) print $1
        }
        END {
            for (word = 1; word <= count; word++)
                if (!known[word]) {
                    if (NR) print "the suite has no case or group `" words[word] "`" > "/dev/stderr"
                    exit 1
                }
        }'
}

# Tells the runner which cases are to come. A part may have none.
announce() {
    [ $# -gt 0 ] || { echo "1..0" && exit; }
    printf '# case: %s\n' "$@"
}

# Takes a name and a number.
add_user() {
    grep -q "^$1:" /etc/passwd && return
    echo "$1:x:$2:$2::/tmp:/bin/sh" >>/etc/passwd
    echo "$1:x:$2:" >>/etc/group
}
