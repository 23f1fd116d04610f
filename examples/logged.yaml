# A node in a container, whose output also goes to a log driver of the engine. It needs Docker, and no key.
# A collector would be `--log-driver=syslog` with `--log-opt=syslog-address=...`.
name: logged
nodes:
  - id: count
    agent: shell
    prompt: ls | wc -l
    target:
      kind: docker
      image: busybox:1.36
      workdir_read_only: true
      network_policy: none
      extra_args: [--log-driver=local, --log-opt=max-size=1m]
