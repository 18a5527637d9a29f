package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

const (
	bufferSize = 64 << 10
	maxLine    = 4 << 20 // Caddy accepts a megabyte of headers, and JSON may escape them
)

// A Log is an access log, perhaps compressed. If it is an [io.Seeker], it takes memory only while
// the audit is at its time.
type Log struct {
	Name string
	io.Reader
	Err error // why it could not be opened, if so
}

// A reader yields the entries of one log.
type reader struct {
	name     string
	lines    *bufio.Scanner
	parser   *parser
	memory   int // that unpacking takes
	number   int
	overran  bool // the current line is too long, and is being dropped
	isBinary bool
	entries  int
	agents   int                 // entries with a User-Agent
	masked   int                 // entries whose address is masked or hashed
	problem  *report.SkippedLine // the first line that could not be read

	next entry // set by advance
}

func newReader(log Log, format *Format) (*reader, error) {
	content, memory, err := unpack(bufio.NewReaderSize(log.Reader, bufferSize))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", log.Name, err)
	}
	// Windows PowerShell redirects output as UTF-16.
	in := bufio.NewReaderSize(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), bufferSize)
	head, _ := in.Peek(bufferSize) // the next read meets the same error
	r := &reader{name: log.Name, lines: bufio.NewScanner(in), parser: &parser{format: format, unit: guessUnit(head)}, memory: memory}
	r.isBinary = bytes.IndexByte(head, 0) >= 0 && !utf8.Valid(head)
	r.lines.Buffer(make([]byte, bufferSize/4), 2*maxLine)
	r.lines.Split(r.split)
	return r, nil
}

// split ends a line at LF, CRLF or CR, and replaces one that is too long.
func (r *reader) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	advance = end + 1
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 {
		if end = cr; cr+2 < advance {
			advance = cr + 1
		}
	}
	if advance > len(data) && !atEOF {
		if len(data) <= maxLine+1 {
			return 0, nil, nil
		}
		r.overran = true
		return len(data) - 1, nil, nil
	}
	if len(data) == 0 {
		return 0, nil, nil
	}
	if token = data[:end]; r.overran || end > maxLine {
		r.overran, token = false, []byte("(a line of over 4 MiB)")
	}
	return min(advance, len(data)), token, nil
}

func (r *reader) head() *entry { return &r.next }

// advance moves to the next entry, counting lines in tally, and reports whether
// there is one.
func (r *reader) advance(tally *report.Report) (bool, error) {
	for r.lines.Scan() {
		r.number++
		line := strings.TrimLeft(r.lines.Text(), "\x00") // logrotate's copytruncate can leave a hole
		if trimmed := strings.Trim(line, " \t\x1a\ufeff"); len(trimmed) <= 2 && strings.Trim(trimmed, "[]") == "" {
			continue
		}
		tally.Lines++
		var err error
		if r.next, err = r.parser.parse(line); err == nil {
			r.next.line, r.next.parser = line, r.parser
			r.note(&r.next)
			return true, nil
		}
		tally.Skipped++
		if r.problem == nil {
			r.problem = &report.SkippedLine{File: r.name, Line: r.number, Cause: err.Error(), Text: strings.Clone(report.Mask(line))}
		}
		if tally.FirstSkipped == nil {
			tally.FirstSkipped = r.problem
		}
	}
	tally.Warnings = append(tally.Warnings, r.warnings()...)
	switch err := r.lines.Err(); {
	case errors.Is(err, io.ErrUnexpectedEOF) && r.entries > 0:
		tally.Warnings = append(tally.Warnings, fmt.Sprintf("%s is cut off after line %d; the figures cover what could be read.", r.name, r.number))
	case err != nil:
		return false, fmt.Errorf("%s: after line %d: %w", r.name, r.number, err)
	case r.entries == 0 && r.isBinary:
		return false, fmt.Errorf("%s: not text, and not compressed with gzip, zstd, xz or bzip2; unpack it first, or pipe it in", r.name)
	case r.entries == 0 && r.problem != nil:
		return false, fmt.Errorf("%s:%d: %s, and no other line is readable either; %s", r.name, r.problem.Line, r.problem.Cause, formats)
	}
	return false, nil
}

const formats = "audit reads Caddy's JSON and console logs, the combined format of Apache, nginx and Traefik, " +
	"and the logs of Nginx Proxy Manager and Cloudflare; describe any other with --format"

// note gathers what warnings needs.
func (r *reader) note(e *entry) {
	if e.UserAgent != "" {
		r.agents++
	}
	// Once one address is whole, the log does not mask them.
	if r.masked == r.entries && isMasked(e.Address) {
		r.masked++
	}
	r.entries++
}

// isMasked reports whether an address has lost its last part, or is a hash.
func isMasked(address string) bool {
	if addr := parseAddr(address); addr.IsValid() {
		return addr.As16()[15] == 0 && (addr.Is4() || addr.As16()[14] == 0)
	}
	return len(address) >= 8 && !strings.ContainsAny(address, ".:")
}

// warnings says what the log lacks, once it has been read.
func (r *reader) warnings() (warnings []string) {
	if r.entries > 0 && r.agents == 0 {
		warnings = append(warnings, r.name+" has no User-Agents, so no bot can be told from a person. To "+strings.Replace(agentFix, ":", ",", 1)+".")
	}
	if r.entries > 1 && r.masked == r.entries {
		warnings = append(warnings, r.name+" has masked or hashed addresses, so neighbours count as one client, and figures by address are wrong. "+
			"To get them right, log whole addresses; in Caddy, remove the ip_mask or hash filter.")
	}
	if r.parser.zoneless {
		warnings = append(warnings, r.name+" has times without a zone, which were read as UTC. If the server logs local time, the hours shown "+
			"and --since are off; in Caddy, set time_format rfc3339 to add the zone.")
	}
	return warnings
}
