# Three nodes share an EC2 instance, and one runs as a Fargate task. AWS bills both for the minutes that they run.
# It needs your AWS credentials, and no model's key: a file of replies stands in for the model. See docs/aws.md.
#
#   agentflow run examples/aws.yaml
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata:
  name: aws
spec:
  nodeDefaults:
    target: {kind: ec2, shared: builder, installAgents: []}
  nodes:
    - id: send
      agent: sync
      prompt: full

    - id: count
      agent: shell
      dependsOn: [send]
      prompt: ls *.yaml | wc -l > count.txt
      successCriteria:
        - {kind: file_nonempty, path: count.txt}

    - id: review
      agent: builtin
      dependsOn: [count]
      provider: {name: script, file: replies/aws.yaml}
      prompt: Read count.txt.

    - id: report
      agent: shell
      dependsOn: [review]
      prompt: echo "$(id -un) on Fargate heard:" {{ nodes.review.output }}
      target: {kind: ecs, cpu: "256", memory: "512", installAgents: []}
