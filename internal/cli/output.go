package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

// An output prints for people or as JSON. Whatever it prints is escaped, so that
// text from a log or a file cannot send codes to a terminal.
type output struct {
	w    io.Writer
	json bool
	err  error // of the first write that failed
}

func (o *output) write(w io.Writer, s string) {
	if _, err := io.WriteString(w, s); o.err == nil {
		o.err = err
	}
}

// line prints a line, formatted as by fmt.Sprintf.
func (o *output) line(format string, args ...any) {
	o.write(o.w, report.Printable(fmt.Sprintf(format, args...))+"\n")
}

// table prints rows in columns.
func (o *output) table(rows [][]string) {
	w := tabwriter.NewWriter(o.w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = report.Printable(row[i])
		}
		o.write(w, strings.TrimRight(strings.Join(row, "\t"), "\t")+"\n")
	}
	if err := w.Flush(); o.err == nil {
		o.err = err
	}
}

// printJSON prints value if JSON was asked for, and reports whether it was.
func printJSON[T any](o *output, value T) bool {
	if !o.json {
		return false
	}
	data, err := json.MarshalIndent(value, "", "  ")
	o.err = err
	var b strings.Builder
	for _, r := range string(data) {
		// encoding/json leaves DEL and the C1 controls as they are.
		if r >= 0x7f && r <= 0x9f {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	o.write(o.w, b.String()+"\n")
	return true
}

func number(n uint64) string { return strconv.FormatUint(n, 10) }

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}
