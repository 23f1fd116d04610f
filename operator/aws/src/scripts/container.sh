# The task ends with this process.
(abandoned && kill $$) 2>/dev/null &
mkdir -p "$dir" /run/sshd
(umask 077 && printf '%s' "$AGENTFLOW_BOOT_KEY" >"$dir/boot_key")
unset AGENTFLOW_BOOT_KEY
# sshd would not pass on the image's variables.
export -p >"$dir/environment"
[ -x /usr/sbin/sshd ] || add_packages openssh-server
[ -x /usr/sbin/sshd ] || exit "$no_sshd"
ssh-keygen -q -t ed25519 -N '' -f "$dir/host_key"
printf '%s\n' "$client_key" >"$dir/authorized_keys"
# A locked account takes no key either.
sed -i 's/^root:![^:]*:/root:*:/' /etc/shadow
exec /usr/sbin/sshd -D -e -f /dev/null -h "$dir/boot_key" -h "$dir/host_key" -o AuthenticationMethods=publickey \
    -o "AuthorizedKeysFile=$dir/authorized_keys" -o ClientAliveInterval=30 \
    -o "ForceCommand=. $dir/environment; eval \"\$SSH_ORIGINAL_COMMAND\""
