# Writes each c, cpp or cuda block of the pages to a file PAGE.LINE.c, .cpp or .cu, and an output block to the name of
# the block before it with .expected added. Fails on code that stands anywhere else, where nothing would compile it.

function report(line, what) {
    print page ":" line ": " what >"/dev/stderr"
    failed = 1
}

function end_page() {
    if (opened)
        report(opened, "this block has no end")
    opened = 0
    source = target = ""
}

BEGIN {
    suffix["c"] = "c"
    suffix["cpp"] = "cpp"
    suffix["cuda"] = "cu"
}

FNR == 1 {
    end_page()
    page = name = FILENAME
    gsub(/^.*\/|\.md$/, "", name)
}

/^ *```/ && opened {
    if (target)
        close(target)
    opened = 0
    target = ""
    next
}

/^ *```/ {
    opened = FNR
    sub(/^ *``` */, "")
    if ($1 in suffix) {
        target = source = name "." FNR "." suffix[$1]
        printf "#line %d \"%s\"\n", FNR + 1, page >target
    } else if ($1 == "output" && source) {
        target = source ".expected"
    } else if ($1 == "output") {
        report(FNR, "no program comes before this output")
    }
    next
}

target {
    print >target
    next
}

(opened || /^    /) && /\); *($|\/[*\/])|^ *#include / {
    report(FNR, "this looks like code, so put it in a block of c, cpp or cuda")
}

END {
    end_page()
    exit failed
}
