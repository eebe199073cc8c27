version: "2"
run:
  tests: true
  timeout: 10m
  build-tags:
    - deploy
    - install
    - profiled
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    lll:
      line-length: 140
      tab-width: 4
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-naming
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
  exclusions:
    generated: strict
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - golines
  settings:
    golines:
      max-len: 140
      tab-len: 4
      reformat-tags: false
      chain-split-dots: false
