version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      errorf: false
    gocritic:
      disabled-checks: [ifElseChain, appendAssign]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only the public packages promise a comment on each name.
      - path-except: ^pkg/(config|plan|policy)/
        linters: [revive]
        text: "^exported:"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mcagent/mcagent]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
