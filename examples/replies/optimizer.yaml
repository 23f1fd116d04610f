conversations:
  # The first edit goes too far, and is refused.
  - node: optimizer#1
    prompt: must fit in 60 characters
    turns:
      - say: |
          ```yaml
          reason: The check is too strict.
          nodes:
            - {id: check, prompt: "true"}
          ```
  - node: optimizer#2
    prompt: "`check` is fixed"
    turns:
      - say: |
          ```yaml
          reason: The writer was never told how long the note may be.
          nodes:
            - id: write
              prompt: Write a release note of at most 60 characters for version 2.1, which adds CSV export.
          ```
  # This one is allowed, and makes things worse.
  - node: optimizer#3
    turns:
      - say: |
          ```yaml
          reason: A shorter prompt costs less.
          nodes:
            - {id: write, prompt: Announce CSV export in three words.}
          ```
  - prompt: at most 60 characters
    turns:
      - say: Version 2.1 exports any table as CSV.
  - prompt: three words
    turns:
      - say: CSV export arrives!
  - turns:
      - say: We are thrilled to announce version 2.1, in which every table can at last be exported as CSV.
