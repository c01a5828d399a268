# Each process reads the whole project, so one process takes all the files. `identify` has no tag for .hip.
- id: gpulint
  name: gpulint
  description: Finds lifetime bugs of GPU resources. Built from source on first use.
  entry: gpulint check
  language: rust
  files: &sources '(?i)\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|h\+\+|inl|ipp|tpp|tcc|icc|txx|cppm|ixx|cu|cuh|hip|mu|muh|maca|py|pyw|pyx|pxd|pxi|ipynb|rs)$'
  require_serial: true

- id: gpulint-system
  name: gpulint
  description: Finds lifetime bugs of GPU resources. Uses the gpulint on PATH.
  entry: gpulint check
  language: system
  files: *sources
  require_serial: true
