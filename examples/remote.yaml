# Sends this directory to another machine, and counts its lines there. It needs no key.
# `build` is a host of your ~/.ssh/config. docs/remote.md says what a cluster needs instead.
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata:
  name: remote
spec:
  nodeDefaults:
    agent: shell
    target: {kind: ssh, host: build, remoteWorkdir: agentflow-example}
  nodes:
    - id: send
      agent: sync
      prompt: full

    - id: count
      dependsOn: [send]
      fanout: {values: [yaml, md]}
      prompt: find . -name "*.{{ item.value }}" -exec cat {} + | wc -l

    - id: report
      dependsOn: [count]
      target: {kind: local}
      prompt: |
        {% for node in fanouts.count.nodes %}
        echo {{ node.value }}: {{ node.output }} lines
        {% endfor %}
