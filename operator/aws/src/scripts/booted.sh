cloud-init status --wait >/dev/null 2>&1
# 2 stands for warnings.
if [ $? = 1 ]; then
    tail -n 20 /var/log/cloud-init-output.log
    exit 1
fi
