# The quick linters of `scripts/test lint`, which also runs clang-tidy. Install with `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: clang-format, ruff, mypy and shellcheck
        entry: scripts/test lint:quick
        language: system
        pass_filenames: false
