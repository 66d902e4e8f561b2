# shellcheck shell=sh
# What the `applications` workload does untimed, in a client's folder on the mount. Each function may be called again.
# $LOCAL is a folder in the client's memory.

pack_tree() {
    [ -f "$LOCAL/tree.tar" ] || tar -cf "$LOCAL/tree.tar" tree
}

# A repository of the tree. Its branch `fewer` lacks the files of the top folder.
make_origin() {
    [ ! -d "$LOCAL/origin" ] || return 0
    printf '[user]\nname=kmatrix\nemail=kmatrix@example.org\n[safe]\ndirectory=*\n[core]\ncompression=0\n' >"$GIT_CONFIG_GLOBAL"
    printf '[maintenance]\nauto=false\n' >>"$GIT_CONFIG_GLOBAL"
    cp -r tree "$LOCAL/origin"
    (
        cd "$LOCAL/origin" || exit
        git init -q --template= -b fewer
        git add -- . ':!file-*'
        git commit -q --allow-empty -m fewer
        git checkout -q -b main
        git add .
        git commit -q -m main
        git repack -qad
    )
}

# git reads a file again if it changed in the second in which the index was written, so its calls would go by chance.
settle_index() {
    sleep 1.1
    git -C work status >/dev/null
}

make_clone() {
    make_origin
    [ ! -d work ] || return 0
    git clone -q --template= "$LOCAL/origin" work
    : >work/untracked
    settle_index
}

# Two sources and a header. The program prints 55.
write_sources() {
    [ ! -d "$1" ] || return 0
    mkdir "$1"
    printf 'int sum(int);\nint printf(const char *, ...);\n' >"$1/sum.h"
    printf '#include "sum.h"\nint sum(int n) { return n ? n + sum(n - 1) : 0; }\n' >"$1/sum.c"
    printf '#include "sum.h"\nint main(void) { return printf("%%d\\n", sum(10)) < 0; }\n' >"$1/main.c"
    printf 'main: main.o sum.o\nmain.o sum.o: sum.h\n' >"$1/Makefile"
}

# A package of 20 modules, which prints 210. The first import compiles them.
write_package() {
    [ ! -d package ] || return 0
    mkdir package
    for number in $(seq 20); do
        echo "VALUE = $number" >"package/part$number.py"
    done
    printf 'print(sum(__import__(f"package.part{n}", fromlist=["*"]).VALUE for n in range(1, 21)))\n' >package/__init__.py
    python3 -c 'import package' >/dev/null
}

# Five transactions. The last lines print 15 and ok.
write_statements() {
    {
        echo 'create table numbers (value integer);'
        seq -f 'insert into numbers values (%g);' 5
        echo 'select sum(value) from numbers; pragma integrity_check;'
    } >"$LOCAL/statements"
}
