# One Pipeline called for each stage, with a person's approval before production.
#   agentflow local apply -f examples/dynamic/release.yaml
#   agentflow local approve release -m "Go ahead"
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: roll-out}
spec:
  template: true
  inputs:
    stage: {enum: [staging, production]}
    regions: {type: list}
  nodeDefaults: {agent: shell}
  nodes:
    - id: ask
      agent: approval
      when: inputs.stage == 'production'
      timeoutSeconds: 3600
      prompt: Roll out to {{ inputs.regions | join(' and ') }}?
    - id: build
      prompt: echo built
    - id: deploy
      dependsOn: [ask, build]
      fanout: {items: inputs.regions}
      prompt: echo {{ inputs.stage }}/{{ item.value }}
    - id: done
      dependsOn: [deploy]
      prompt: echo {{ fanouts.deploy.outputs | join(' ') }} {{ nodes.ask.output or 'unasked' }}
---
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: release}
spec:
  workspace: {}
  nodeDefaults: {agent: shell}
  nodes:
    - id: regions
      prompt: printf 'eu\nus\n'
    - id: staging
      agent: pipeline
      pipeline: {name: roll-out, inputs: {stage: staging, regions: [eu]}}
    - id: production
      agent: pipeline
      dependsOn: [regions, staging]
      pipeline:
        name: roll-out
        inputs: {stage: production, regions: "{{ nodes.regions.output.splitlines() }}"}
    - id: tell
      dependsOn: [production]
      always: true
      prompt: echo {{ nodes.production.status }} {{ nodes.production.output }}
