# Three nodes edit private copies of one file, and leave a note. Their edits come out as one patch.
#   agentflow run examples/edits.yaml --output patch
name: edits
use_worktree: true
scratchboard: true
node_defaults: {agent: shell}
nodes:
  - id: draft
    prompt: |
      printf '%s\n' title one two three end > notes.txt
      echo "SCRATCHBOARD: the draft is in notes.txt"
  - id: title
    depends_on: [draft]
    start_from: [draft]
    prompt: sed -i s/title/Notes/ notes.txt
  - id: ending
    depends_on: [draft]
    start_from: [draft]
    prompt: grep notes.txt "$AGENTFLOW_SCRATCHBOARD" && sed -i 's/end/The end/' notes.txt
