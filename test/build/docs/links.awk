# Prints "anchor PAGE NAME" for each heading, named as GitHub does, and "link PAGE TARGET LINE" for each relative link.

function link(target) {
    if (target !~ /^[a-z]+:/)
        print "link", FILENAME, target, FNR
}

FNR == 1 { fenced = 0 }
/^ *```/ { fenced = !fenced }
fenced { next }

/^#+ / {
    name = tolower($0)
    gsub(/^#+ +| +$|\]\([^)]*\)/, "", name)
    gsub(/[^a-z0-9_ -]/, "", name)
    gsub(/ /, "-", name)
    repeats = seen[FILENAME, name]++
    print "anchor", FILENAME, name (repeats ? "-" repeats : "")
}

/^\[[^]]+\]: / { link($NF) }

{
    gsub(/`[^`]*`/, "")
    for (rest = $0; match(rest, /\]\([^) ]+/); rest = substr(rest, RSTART + RLENGTH))
        link(substr(rest, RSTART + 2, RLENGTH - 2))
}
