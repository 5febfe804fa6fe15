# Uses the tools of the active environment: pip install -e ".[lint]"
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: ruff check, language: system, types: [python]}
      - {id: format, name: ruff format, entry: ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: mypy, language: system, types: [python], pass_filenames: false}
      - {id: imports, name: import-linter, entry: lint-imports, language: system, types: [python], pass_filenames: false}
