# Reads PTX, and prints "FUNCTION OPCODE" for each instruction that a function or its callees hold. The path
# that reports errors is listed only for itself: every call reaches it, and it would hide a missing instruction.

/^[.a-z ]*[.](entry|func)/ {
    line = $0
    sub(/[.]func +[(][^)]*[)]/, "", line) # the result
    sub(/[(].*/, "", line)
    current = words[split(line, words)]
    functions[current]
    next
}

/^[ \t]/ {
    sub(/\/\/.*/, "")
    for (i = split($0, words, /[ \t,;{}]+/); i > 0; i--) {
        if (words[i] ~ /^[a-z]+[.][a-z]/)
            holds[current, words[i]]
        else if (words[i] ~ /^_Z/ && words[i] !~ /fs_cold/)
            calls[current, words[i]]
    }
}

function visit(root, name,    key, pair) {
    if ((root, name) in seen)
        return
    seen[root, name]
    for (key in holds)
        if (split(key, pair, SUBSEP) && pair[1] == name)
            print root, pair[2]
    for (key in calls)
        if (split(key, pair, SUBSEP) && pair[1] == name && pair[2] in functions)
            visit(root, pair[2])
}

END {
    for (name in functions)
        visit(name, name)
}
