# Returns once nobody has wanted this machine for $minutes. It counts, since a clock may jump as a machine boots.
abandoned() {
    missed=0
    while [ $missed -lt "$minutes" ]; do
        sleep 60
        missed=$((missed + 1))
        if rm "$dir/beat" || [ -e "$dir/kept" ]; then missed=0; fi
    done
}
