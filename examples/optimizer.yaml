# Three rounds of one pipeline, which an optimizer edits in between. A file of replies stands in for the model, so this
# needs no key: without `provider`, and with a `model`, it is the real thing.
#
#   agentflow run examples/optimizer.yaml
#   agentflow run examples/optimizer.yaml -o pipeline > better.yaml
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: release-note}
spec:
  optimizer: builtin
  nRun: 3
  nodeDefaults:
    agent: builtin
    provider: {name: script, file: replies/optimizer.yaml}
  nodes:
    - id: write
      prompt: Write a release note for version 2.1, which adds CSV export.
    # A script is fixed, so it can judge what the optimizer does.
    - id: check
      agent: shell
      dependsOn: [write]
      prompt: |
        note={{ nodes.write.output }}
        [[ $note == *2.1* ]] || { echo "the note must name its version" >&2; exit 1; }
        [ "$(printf %s "$note" | wc -c)" -le 60 ] || { echo "the note must fit in 60 characters" >&2; exit 1; }
        echo "$note"
