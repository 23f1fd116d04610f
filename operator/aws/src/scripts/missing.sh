for agent in $agents; do
    command -v "${agent%%=*}" >/dev/null || set -- "$@" "${agent#*=}"
done
[ $# != 0 ] || exit 0
[ "$(id -u)" = 0 ] || exec sudo -n sh -c "$as_root" sh "$@"
exec sh -c "$as_root" sh "$@"
