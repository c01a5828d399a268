# A .pre-commit-config.yaml whose hook installs a wheel and compiles nothing. No package is published yet, so point pip at
# your own wheel, as with PIP_NO_INDEX=1 and PIP_FIND_LINKS=FOLDER.
repos:
  - repo: local
    hooks:
      - id: gpulint
        name: gpulint
        entry: gpulint check
        language: python
        additional_dependencies: [--only-binary=gpulint, gpulint==0.1.0]
        files: '(?i)\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|h\+\+|inl|ipp|tpp|tcc|icc|txx|cppm|ixx|cu|cuh|hip|mu|muh|maca|py|pyw|pyx|pxd|pxi|ipynb|rs)$'
        require_serial: true
