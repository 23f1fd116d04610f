# Fan-outs whose members are found while the run is at work, with a condition and a reducer that does without a few.
#   agentflow run examples/dynamic/survey.yaml
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: survey}
spec:
  workspace: {}
  nodeDefaults: {agent: shell}
  nodes:
    # An agent with an `outputSchema` could answer the same.
    - id: plan
      prompt: |
        echo '{"services": [
          {"name": "api", "team": "web"}, {"name": "shop", "team": "web"}, {"name": "ledger", "team": "money"},
          {"name": "broken", "team": "money"}, {"name": "fax", "team": "money", "retired": true}]}'

    - id: probe
      dependsOn: [plan]
      fanout: {items: nodes.plan.json.services, as: service, limit: 50}
      when: not service.get('retired')
      prompt: |
        [ {{ service.name }} != broken ] || exit 1
        mkdir -p notes && echo {{ service.team }} > notes/{{ service.name }}.txt

    - id: team
      dependsOn: [probe]
      fanout: {groupBy: {from: probe, fields: [team]}}
      minCompleted: 50%
      prompt: echo {{ item.team }} has {{ item.scope.summary.completed }} of {{ item.size }} up

    - id: note
      dependsOn: [team]
      fanout: {glob: ["notes/*.txt"]}
      prompt: echo {{ item.name }} is of "$(cat {{ item.path }})"

    - id: report
      dependsOn: [team, note]
      prompt: |
        {% for line in fanouts.team.outputs + fanouts.note.outputs %}
        echo {{ line }}
        {% endfor %}
