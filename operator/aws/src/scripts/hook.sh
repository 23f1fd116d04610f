# Runs early in each boot. An instance of ours that powers off is terminated.
(abandoned && poweroff) </dev/null >/dev/null 2>&1 &
