# The hook calls make, so that a commit meets the same tools, at the same versions, as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint (ruff, mypy and the import linter)
        entry: make lint
        language: system
        types_or: [python, toml]
        pass_filenames: false
