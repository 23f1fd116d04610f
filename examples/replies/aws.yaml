# What the model says in examples/aws.yaml. The tool really runs, on the instance.
conversations:
  - turns:
      - calls:
          - {tool: read_file, input: {path: count.txt}}
      - say: The examples are counted.
