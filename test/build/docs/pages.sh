# shellcheck shell=bash
# The pages' code and links. Each block of c, cpp or cuda must compile alone. One
# with a main must also run on 4 PEs, and print the lines of the output block that follows it, if there is one.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/../helpers.sh"

here=${BASH_SOURCE[0]%/*}
pages=("$SOURCE"/README.md "$SOURCE"/docs/*.md "$SOURCE"/docs/{guide,reference,reference/tools}/*.md)
read -ra mpi_flags <<<"${MPI_FLAGS:-}"
shopt -s nullglob

extract() {
    awk -f "$here/blocks.awk" "${pages[@]}" || fail "the pages' blocks are not in order"
}

is_program() { grep -q '^int main(' "$1"; }
uses_mpi() { grep -q '^#include <mpi.h>' "$1"; }

# build BLOCK: makes BLOCK.out, which is only an object unless the block is a program.
build() {
    local command flags=(-Wall -Wextra -Wpedantic -Werror ${SANITIZE:+"-fsanitize=$SANITIZE"})
    case $1 in
    *.c) command=("$BUILD/bin/oshcc" -std=c11 "${flags[@]}") ;;
    *.cpp) command=(env FARSIDE_CXX=c++ "$BUILD/bin/oshc++" -std=c++17 "${flags[@]}") ;;
    *.cu)
        # shellcheck disable=SC2207 # one word or none
        command=("$NVCC" -std=c++17 -arch="sm_$(architecture)" $(fast_compile_flag "$NVCC") -Werror all-warnings
            -Xcompiler "-Wall,-Wextra,-Werror" -I"$BUILD/include")
        ;;
    esac
    command+=("$1" -o "$1.out")
    if ! is_program "$1"; then
        command+=(-c)
    elif [[ $1 == *.cu ]]; then
        command+=(-L"$BUILD/lib" -lfarside -Xlinker -rpath="$BUILD/lib")
    fi
    if uses_mpi "$1"; then
        for flag in "${mpi_flags[@]}"; do
            if [[ $flag == -I* ]] || is_program "$1"; then command+=("$flag"); fi
        done
    fi
    "${command[@]}" || fail "$1 does not compile"
}

run() {
    timeout -k 5 60 "$BUILD/bin/farside-run" -n 4 "./$1.out" >"$1.printed" </dev/null || fail "$1 does not run"
    [[ ! -e $1.expected ]] || diff <(sort "$1.expected") <(sort "$1.printed") || fail "$1 prints something else"
}

# check BLOCK...
check() {
    local block
    (($# > 0)) || fail "the pages have no such blocks"
    for block in "$@"; do
        build "$block"
        if ! is_program "$block"; then
            [[ ! -e $block.expected ]] || fail "$block has output, but no main"
            echo "$block compiles"
        elif [[ $block == *.cu ]] && ! has_gpu; then
            echo "$block links; there is no GPU to run it"
        else
            run "$block"
            echo "$block runs"
        fi
    done
}

# check_if CONDITION SUFFIX...: the blocks with those suffixes that meet it.
check_if() {
    local suffix block blocks=()
    extract
    for suffix in "${@:2}"; do
        for block in *."$suffix"; do
            if "$1" "$block"; then blocks+=("$block"); fi
        done
    done
    check "${blocks[@]}"
}

lacks_mpi() { ! uses_mpi "$1"; }

test_host_code_compiles_and_runs() {
    check_if lacks_mpi c cpp
}

test_mpi_code_compiles_and_runs() {
    [[ -n ${MPI_FLAGS:-} ]] || skip "Open MPI's headers are not installed (libopenmpi-dev)"
    check_if uses_mpi c cpp ${NVCC:+cu}
}

# labels: cuda
test_cuda_code_compiles() {
    need_cuda
    check_if lacks_mpi cu
}

has_anchor() {
    [[ -f $1 ]] && awk -f "$here/links.awk" "$1" | awk -v name="$2" '$1 == "anchor" && $3 == name { found = 1 }
        END { exit !found }'
}

test_links_resolve() {
    local page target line file broken=0
    awk -f "$here/links.awk" "${pages[@]}" | grep ^link >links || fail "the pages have no links"
    while read -r _ page target line; do
        file=${page%/*}/${target%%#*}
        [[ $target != \#* ]] || file=$page
        if [[ ! -e $file ]] || { [[ $target == *\#* ]] && ! has_anchor "$file" "${target#*#}"; }; then
            echo "$page:$line: $target leads nowhere" >&2
            broken=$((broken + 1))
        fi
    done <links
    ((broken == 0)) || fail "broken links: $broken"
}

# refused TEST WORDS PAGE_LINE...
refused() {
    local said
    mkdir trial && printf '%s\n' "${@:3}" >trial/page.md
    ! said=$(cd trial && pages=("$PWD/page.md") && "test_$1" 2>&1) || fail "$1 accepts: ${*:3}"
    [[ $said == *"$2"* ]] || fail "$1 does not say '$2', but: $said"
    rm -r trial
}

test_mistakes_in_a_page_are_found() {
    local code=host_code_compiles_and_runs fence='```'
    refused $code "no such blocks" "Only words."
    refused $code "page.md:2:" "${fence}c" "void f(void) { int unused; }" $fence
    refused $code "page.md:1: this looks like code" "    shmem_init();"
    refused $code "page.md:2: this looks like code" "${fence}cu" "shmem_init();" $fence
    refused $code "page.md:1: this block has no end" "${fence}c" "int x;"
    refused $code "does not run" "${fence}c" "int main(void) { return 1; }" $fence
    refused $code "prints something else" "${fence}c" "int main(void) { return 0; }" $fence "${fence}output" 1 $fence
    refused links_resolve "broken links: 3" "# A \`b\`, c" "[1](#a-b-c) [2](#b) [3](page.md#a) [4](other.md) [5](page.md)"
}
