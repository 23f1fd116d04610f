# Fixes each confirmed finding of a review in a private copy. A patch is kept only if the finding's proof succeeds
# before it and fails after it, and the tests pass. scripted.yaml does the same with no key and no Docker.
#
# Put this file in the directory that was reviewed, or give it the review's `workspace`. Then:
#
#   export ANTHROPIC_API_KEY=...
#   agentflow run pipeline.yaml --input review=NAME --output patch > fixes.patch
#   git apply fixes.patch
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: fix-findings}
spec:
  inputs:
    review: {description: The Agentiflow or Pipeline whose findings are fixed}
    test: {description: The command that runs the tests, default: python3 -m unittest discover tests}
    tests: {description: The file or directory that holds them, default: tests}
  budget: {usd: 10}
  useWorktree: true
  nodeDefaults:
    agent: shell
    timeoutSeconds: 600
    # A proof is code that an agent wrote after reading yours, so it gets no network and no file to keep.
    # The image needs bash, git, and what your tests need.
    target: {kind: docker, image: "python:3.13", networkPolicy: {mode: none}, workdirReadOnly: true}
  agentDefaults:
    shell:
      env:
        TRIAL: |
          refuse() { echo "$1"; exit 1; }
          digests() { sha256sum -- /dev/null "$@" 2>/dev/null || true; }
          trial() {
            top=$(git rev-parse --show-toplevel) && clone=$(mktemp -d) && cp -a "$top/." "$clone" || exit
            (cd "$clone/$(git rev-parse --show-prefix)" && "$@") >&2
            set -- $?
            rm -rf "$clone"
            return "$1"
          }
  nodes:
    # Each script works in a throwaway clone of its copy, so that what a proof or a test leaves is in no patch.
    - id: prove
      fanout:
        findings: {from: "{{ inputs.review }}", confirmed: true}
        limit: 100
      prompt: |
        eval "$TRIAL"
        {% if item.proof is not defined %}
        refuse "it has no proof"
        {% else %}
        trial bash -c {{ item.proof }} || refuse "its proof does not hold"
        {% endif %}
        digests {% for file in item.artifacts if file.path != item.file_path %} {{ file.path }} {% endfor %}

    - id: fix
      agent: builtin
      tools: read_write
      dependsOn: [prove]
      fanout: {batches: {from: prove, size: 1}}
      timeoutSeconds: 1800
      model: claude-sonnet-4-6
      envFrom:
        - secretRef: {name: model-keys, optional: true}
      target: {networkPolicy: {mode: gateway}, workdirReadOnly: false}
      prompt: |
        {% set finding = fanouts.prove.nodes[item.index] %}
        Fix this flaw at its cause, with the smallest change that keeps all else working. Fix nothing else.

        {{ finding.location }}: {{ finding.summary }}
        {{ finding.evidence.rationale }}

        This script succeeds now, and must fail afterwards:

        {{ finding.proof }}

        `{{ inputs.test }}` must pass, also with `{{ inputs.tests }}` as it is now. Leave no scratch files.

    # The proof comes from the review's record, which the fixer cannot reach. Its files must be as `prove` saw them.
    - id: check
      dependsOn: [fix]
      startFrom: [fix]
      fanout: {batches: {from: fix, size: 1}}
      prompt: |
        {% set finding = fanouts.prove.nodes[item.index] %}
        eval "$TRIAL"
        now=$(digests {% for file in finding.artifacts if file.path != finding.file_path %} {{ file.path }} {% endfor %})
        [ "$now" = {{ finding.output }} ] || refuse "the patch changes a file of the proof"
        with_old_tests() { rm -rf -- {{ inputs.tests }} && git checkout -q HEAD -- {{ inputs.tests }} && "$@"; }
        trial with_old_tests bash -c {{ finding.proof }} && refuse "its proof still holds"
        trial bash -c {{ inputs.test }} || refuse "the tests fail"
        trial with_old_tests bash -c {{ inputs.test }} || refuse "the tests fail as they were"

    # Only the checks that have completed give their edits, and these are the run's patch.
    - id: together
      dependsOn: [check]
      startFrom: [check]
      minCompleted: 0
      prompt: |
        eval "$TRIAL"
        trial bash -c {{ inputs.test }} || refuse "the tests fail with all patches"
        {% for check in fanouts.check.nodes if check.status == "completed" %}
        trial bash -c {{ fanouts.prove.nodes[check.index].proof }} && refuse "a proof holds with all patches"
        {% endfor %}
        true

    - id: report
      dependsOn: [together]
      always: true
      useWorktree: false
      prompt: |
        {% for finding in fanouts.prove.nodes %}
        {% set check = fanouts.check.nodes[loop.index0] %}
        {% set why = finding.output if finding.status == "failed" else check.output or "its work did not finish" %}
        echo {{ finding.location }}: {{ "fixed by " ~ check.id if check.status == "completed" else why }}
        {% else %}
        echo No finding is confirmed.
        {% endfor %}
