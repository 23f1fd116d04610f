# Read by `sh` from its stdin, which also brings the files. The braces make it read all of this first, and the sender
# waits to be asked for each part, so no data is ever taken for code.
{
    say() { printf '\nagentflow: %s\n' "$*"; }
    fail() {
        say failed "$@"
        exit 1
    }
    has_size() { [ -f "$1" ] && [ "$(wc -c <"$1")" -eq "$2" ]; }

    say system "$(uname -sm)"
    read -r digest files || exit
    case $XDG_CACHE_HOME in
    /*) cache=$XDG_CACHE_HOME/agentflow ;;
    *) cache=$HOME/.cache/agentflow ;;
    esac
    app=$cache/programs/$digest
    advice='XDG_CACHE_HOME there can name another place'
    why=$({ umask 077 && mkdir -p "$app/lib" "$app/bin"; } 2>&1) || fail "cannot write in $cache: ${why##*: }; $advice"
    [ -O "$cache" ] && chmod 700 "$cache" || fail "$cache is another user's; $advice"

    for file in $files; do
        path=$app/${file%:*} size=${file##*:}
        has_size "$path" "$size" && continue
        part=$(mktemp "$path.XXXXXX" 2>&1) || fail "cannot write in $cache: ${part##*: }; $advice"
        chmod 700 "$part"
        if [ ! -x "$part" ]; then
            rm -f "$part"
            fail "no program can run from $cache, which is mounted noexec; $advice"
        fi
        say send "${file%:*}"
        if ! why=$({ head -c "$size" >"$part" && has_size "$part" "$size" && mv -f "$part" "$path"; } 2>&1); then
            rm -f "$part"
            fail "cannot write in $cache: ${why##*: }; $advice"
        fi
    done
    say installed
    exec "$app/lib/agentflow-loader" --library-path "$app/lib" "$app/lib/agentflow" remote keeper
    exit
}
