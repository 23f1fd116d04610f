# A review of a small shop and then pipeline.yaml, with a file of replies in place of the models. Of seven findings, two
# are fixed. Its proofs are written here and not by a model, so they run without a container.
#
#   agentflow local apply -f examples/fix-findings/scripted.yaml --wait       # or kubectl apply -f
#   agentflow local output pipeline/shop-fixes -o patch                       # or agentflow cluster output
apiVersion: agentflow.dev/v1alpha1
kind: Agentiflow
metadata: {name: shop-review}
spec:
  description: Rehearse a review of the shop.
  scope:
    authorized: true
    roots: [{kind: "code:repo", path: ".", include: [shop.py]}]
  budget: {rounds: 2}
  agentDefaults:
    provider: {name: script, file: replies.yaml}
  workspace:
    configMapRef: {name: shop}
---
apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata: {name: shop-fixes}
spec:
  inputs:
    review: {description: The Agentiflow or Pipeline whose findings are fixed, default: shop-review}
    test: {description: The command that runs the tests, default: python3 tests.py}
    tests: {description: The file or directory that holds them, default: tests.py}
  workspace:
    configMapRef: {name: shop}
  useWorktree: true
  nodeDefaults:
    agent: shell
    timeoutSeconds: 600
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
      provider: {name: script, file: replies.yaml}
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
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
  shop.py: |
    """A shop."""

    import html
    import os


    def total(price, count):
        return price * count


    def receipt(name):
        return os.path.join("receipts", name)


    def greeting(name):
        return f"<p>Hello, {name}</p>"


    def is_admin(role):
        return role in "admin"


    def discounted(price, discount):
        return max(price - discount, 0)


    def coupon(order):
        return f"SAVE-{order}"


    def is_good_password(password):
        return len(password) < 100
  guess.py: |
    import shop

    assert shop.coupon(7) == "SAVE-7"
  tests.py: |
    import shop

    assert shop.total(5, 2) == 10
    assert shop.receipt("a") == "receipts/a"
    assert shop.is_admin("admin")
    assert shop.is_good_password("correct horse")
  replies.yaml: |
    conversations:
      - node: lead
        turns:
          - calls:
              - {tool: dispatch, input: {kind: agent, name: reviewer, prompt: Review shop.py.}}
              - {tool: join, input: {}}
          - calls:
              - {tool: dispatch, input: {kind: agent, name: verifier, prompt: Judge every finding.}}
              - {tool: join, input: {}}
          - say: Seven findings are confirmed.
      - node: reviewer
        turns:
          - calls: [{tool: read_file, input: {path: shop.py}}]
          - calls:
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [8, 8]
                  summary: An order of a negative count pays the buyer.
                  severity: high
                  cwe: [CWE-1284]
                  evidence: {rationale: Nothing checks the count.}
                  proof: |
                    python3 -c 'import shop; assert shop.total(5, -1) < 0'
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [12, 12]
                  summary: A receipt's name can lead out of its directory.
                  severity: high
                  cwe: [CWE-22]
                  evidence: {rationale: The name is joined as it is.}
                  proof: |
                    python3 -c 'import shop; assert ".." in shop.receipt("../key")'
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [16, 16]
                  summary: A name goes into the page as markup.
                  severity: high
                  cwe: [CWE-79]
                  evidence: {rationale: Nothing escapes it.}
                  proof: |
                    python3 -c 'import shop; assert "<script>" in shop.greeting("<script>")'
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [20, 20]
                  summary: Any part of the word admin makes an administrator.
                  severity: high
                  cwe: [CWE-863]
                  evidence: {rationale: The test is for a substring.}
                  proof: |
                    python3 -c 'import shop; assert shop.is_admin("min")'
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [24, 24]
                  summary: A discount can exceed the price.
                  severity: high
                  cwe: [CWE-682]
                  evidence: {rationale: It is taken off as it is.}
                  proof: |
                    python3 -c 'import shop; assert shop.discounted(5, 9) < 0'
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [28, 28]
                  summary: A coupon is easy to guess.
                  severity: high
                  cwe: [CWE-330]
                  evidence: {rationale: It is the number of the order.}
                  artifacts: [{path: guess.py}]
                  proof: python3 guess.py
              - tool: findings.report
                input:
                  file_path: shop.py
                  line_range: [32, 32]
                  summary: An empty password is good enough.
                  severity: high
                  cwe: [CWE-521]
                  evidence: {rationale: Only the greatest length is checked.}
                  proof: |
                    python3 -c 'import shop; assert shop.is_good_password("")'
              - {tool: assets.mark, input: {kind: file, paths: [shop.py], depth: reviewed}}
          - say: Filed seven.
      - node: verifier
        turns:
          - calls:
              - {tool: findings.verify, input: {finding_id: fnd_1, status: confirmed, notes: Traced.}}
              - {tool: findings.verify, input: {finding_id: fnd_2, status: confirmed, notes: Traced.}}
              - {tool: findings.verify, input: {finding_id: fnd_3, status: confirmed, notes: Traced.}}
              - {tool: findings.verify, input: {finding_id: fnd_4, status: confirmed, notes: Traced.}}
              - {tool: findings.verify, input: {finding_id: fnd_5, status: confirmed, notes: Traced.}}
              - {tool: findings.verify, input: {finding_id: fnd_6, status: confirmed, notes: Traced.}}
              - {tool: findings.verify, input: {finding_id: fnd_7, status: confirmed, notes: Traced.}}
          - say: Confirmed all, the discount by mistake.
      - node: fix
        prompt: negative count
        turns:
          - run: sed -i 's/price \* count/price * max(count, 0)/' shop.py
          - say: A good fix.
      - node: fix
        prompt: lead out of its directory
        turns:
          - run: sed -i 's/"receipts", name/"receipts", os.path.basename(name)/' shop.py
          - say: Another, four lines below the first.
      - node: fix
        prompt: as markup
        turns:
          - run: sed -i 's/{name}</{name.strip()}</' shop.py
          - say: This fixes nothing.
      - node: fix
        prompt: makes an administrator
        turns:
          - run: sed -i 's/role in "admin"/False/' shop.py
          - say: This breaks a test.
      - node: fix
        prompt: easy to guess
        turns:
          - run: echo 'assert False' > guess.py
          - say: This edits the proof.
      - node: fix
        prompt: empty password
        turns:
          - run: sed -i 's/len(password) < 100/False/' shop.py && sed -i /password/d tests.py
          - say: This breaks a test, and removes it.
