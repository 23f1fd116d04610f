# The first process of a machine: machine.sh DIRECTORY ADDRESS instance|container [COMMAND]...
#
# Tests and nodes meet in /mnt, which is DIRECTORY's parent. With a file `bare` there it has no sshd, and with `hurry`
# a minute takes a moment.
set -e
own=/mnt/$(basename "$1") address=$2 kind=$3
mount --bind "$(dirname "$1")" /mnt
server=$(realpath "$(dirname "$0")/../../../target/tools/ssh/bin/sshd")
shift 3
cd /
[ "${address%%.*}" = 127 ] || ip address replace "$address/32" dev lo
mount -t tmpfs -o mode=755 machine /run
# The server knows its helpers by their paths, which may lie below what is hidden.
tools=${server%/bin/sshd}
mkdir /run/tools
mount --bind "$tools" /run/tools
for dir in /home /root /tmp /usr/local /var; do mount -t tmpfs -o mode=755 machine $dir; done
mkdir -p "$tools"
mount --bind /run/tools "$tools"
chmod 1777 /tmp
mkdir -p /var/empty /var/lib /var/log /run/sshd /usr/local/bin /home/ubuntu
for dir in etc usr/sbin; do
    mkdir -p /run/upper/$dir /run/work/$dir
    mount -t overlay -o lowerdir=/$dir,upperdir=/run/upper/$dir,workdir=/run/work/$dir machine /$dir
done
rm -f /etc/ssh/ssh_host_*
sed -i '/^ubuntu:/d; /^sshd:/d' /etc/passwd
printf '%s\n' 'ubuntu:*:4242:4242::/home/ubuntu:/bin/bash' 'sshd:*:4243:4243::/run/sshd:/bin/false' >>/etc/passwd
[ ! -e /mnt/key.pub ] || install -D /mnt/key.pub /home/ubuntu/.ssh/authorized_keys
# The program under test is large, and so is sent once for each user.
mkdir -p /mnt/cache/ubuntu /mnt/cache/root
ln -s /mnt/cache/ubuntu /home/ubuntu/.cache
ln -s /mnt/cache/root /root/.cache
chown -R ubuntu /home/ubuntu
chown ubuntu /mnt/cache/ubuntu

stub() {
    printf '#!/bin/sh\n%s\n' "$2" >"/usr/local/bin/$1"
    chmod 755 "/usr/local/bin/$1"
}
# Machines share a network.
stub sshd "exec $server -o ListenAddress=$address -o PidFile=none -o SetEnv=PATH=$PATH \"\$@\""
mv /usr/local/bin/sshd /usr/sbin/sshd
[ ! -e /mnt/bare ] || rm /usr/sbin/sshd
stub apt-get 'exit 100'
stub sudo 'shift; exec "$@"'
stub node 'exit 0'
stub npm 'for word; do case $word in @*) echo "$word" >>/mnt/installed ;; esac; done'
stub sleep '[ "$1" = 60 ] || exec /bin/sleep "$@"; until [ -e /mnt/hurry ]; do /bin/sleep 0.2; done'

if [ "$kind" = container ]; then
    "$@"
    exit
fi
stub poweroff 'kill 1'
trap exit TERM
stub cloud-init 'until [ -e /run/booted ]; do /bin/sleep 0.1; done; [ ! -e /run/failed ]'
stub systemctl 'cd /etc/ssh; /usr/sbin/sshd -f /dev/null -E /var/log/sshd -h ssh_host_ecdsa_key -h ssh_host_ed25519_key'
# An RSA key takes long to make.
touch /etc/ssh/ssh_host_rsa_key.pub
echo unused >/etc/ssh/ssh_host_rsa_key
for part in "$own"/hook-* "$own"/script-*; do
    "$part" >>/var/log/cloud-init-output.log 2>&1 || touch /run/failed
done
touch /run/booted
/bin/sleep infinity &
wait
