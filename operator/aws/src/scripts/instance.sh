# Runs once, before the user's own script. It goes on after an error, so that a wrong user gets a refusal.
umask 077
mkdir -p "$dir"
ssh-keygen -A
cp /etc/ssh/ssh_host_ed25519_key.pub "$dir/host_key.pub"
chown -R "$user" "$dir"
home=$(getent passwd "$user" | cut -d: -f6)
if [ -n "$home" ] && [ -n "$client_key" ]; then
    mkdir -p "$home/.ssh"
    printf '\n%s\n' "$client_key" >>"$home/.ssh/authorized_keys"
    chown -R "$user" "$home/.ssh"
fi
# Last, as this key tells us that the rest is done.
rm -f /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ecdsa_key.pub
printf '%s' "$host_key" >/etc/ssh/ssh_host_ecdsa_key
systemctl try-restart ssh.service || systemctl try-restart sshd.service
