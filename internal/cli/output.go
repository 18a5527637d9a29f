package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

// An output prints for people or as JSON. Whatever it prints is escaped, so that
// text from a log or a file cannot send codes to a terminal.
type output struct {
	w    *bufio.Writer // keeps the first error
	json bool
}

// line prints a line, formatted as by fmt.Sprintf.
func (o *output) line(format string, args ...any) {
	fmt.Fprintf(o.w, "%s\n", report.Printable(fmt.Sprintf(format, args...)))
}

// table prints rows in columns.
func (o *output) table(rows [][]string) {
	w := tabwriter.NewWriter(o.w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = report.Printable(row[i])
		}
		fmt.Fprintf(w, "%s\n", strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = w.Flush() // o.w keeps the error
}

// printJSON prints value if JSON was asked for, and reports whether it was.
func printJSON[T any](o *output, value T) bool {
	if !o.json {
		return false
	}
	data, _ := json.MarshalIndent(value, "", "  ") // the replies are plain data
	for _, r := range string(data) {
		// encoding/json leaves DEL and the C1 controls as they are.
		if r >= 0x7f && r <= 0x9f {
			fmt.Fprintf(o.w, `\u%04x`, r)
		} else {
			fmt.Fprintf(o.w, "%c", r)
		}
	}
	o.line("")
	return true
}

func number(n uint64) string { return strconv.FormatUint(n, 10) }

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}
