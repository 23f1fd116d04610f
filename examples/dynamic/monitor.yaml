# A periodic node that watches a group, and starts a member afresh when it hangs.
#   agentflow run examples/dynamic/monitor.yaml
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: monitor}
spec:
  workspace: {}
  nodeDefaults: {agent: shell}
  nodes:
    - id: worker
      fanout: {count: 3}
      prompt: |
        if [ {{ item.index }} = 1 ] && mkdir hung; then echo hanging; sleep 600; fi
        echo shard {{ item.number }} is done

    - id: monitor
      agent: python
      schedule: {everySeconds: 1, untilFanoutSettlesFrom: worker, actuation: output_json}
      prompt: |
        import json
        hung = []
        {% for shard in fanouts.worker.running.nodes %}
        if "hanging" in open({{ shard.artifacts.stdout_log }}).read():
            hung.append({{ shard.id }})
        {% endfor %}
        actions = [{"kind": kind, "node_ids": hung, "reason": "it hangs"} for kind in ("cancel", "rerun")]
        print(json.dumps({"analysis": f"{len(hung)} hung", "actions": actions}))

    - id: report
      dependsOn: [worker]
      prompt: echo {{ fanouts.worker.outputs | join(', ') }}
