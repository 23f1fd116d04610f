cloud-init status --wait >/dev/null
# 2 stands for warnings.
case $? in 0 | 2) exit 0 ;; esac
tail -n 20 /var/log/cloud-init-output.log
exit 1
