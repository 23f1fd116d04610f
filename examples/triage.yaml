# An agent answers in JSON that must fit a schema, and a script reads its fields. A file of replies stands in for
# the model, whose first answer is wrong. Run it twice: the second run takes `triage` from the cache.
#
#   agentflow run examples/triage.yaml --output json
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata:
  name: triage
spec:
  nodes:
    - id: triage
      agent: builtin
      provider: {name: script, file: replies/triage.yaml}
      prompt: 'Triage this report: "The invoice says 10.01, and its lines add up to 10.00."'
      cache: true
      outputKey: verdict
      outputSchema:
        type: object
        required: [severity, title]
        properties:
          severity: {enum: [low, medium, high]}
          title: {type: string, maxLength: 80}

    - id: label
      agent: shell
      dependsOn: [triage]
      prompt: 'echo "{{ nodes.triage.json.severity }}: {{ nodes.triage.json.title }}"'
