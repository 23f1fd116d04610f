conversations:
  - turns:
      - say: '{"severity": "very bad", "title": "Totals are off by a cent."}'
      - say: '{"severity": "high", "title": "Totals are off by a cent."}'
