version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - exhaustive
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    exhaustive:
      explicit-exhaustive: true # those that say //exhaustive:enforce
    errcheck:
      # Closing what was only read, and writing to a terminal.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*os.File).Close
        - fmt.Fprintf
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
  exclusions:
    rules:
      # A test's fake peer may lose its connection; the test's assertions notice.
      - path: _test\.go
        linters: [errcheck]
        source: \b(Close|Fprint|Fprintln|Copy|Flush|Write|WriteTo|Read|SetDeadline|Stop)\(
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
