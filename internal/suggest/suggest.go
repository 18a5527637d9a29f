// Package suggest finds the known word that a mistyped one was meant to be.
package suggest

import (
	"cmp"
	"fmt"
	"strings"
)

// longest bounds the work: no word worth suggesting is longer.
const longest = 64

// Nearest returns the word of known that is fewest edits from word, ignoring
// letter case, and that number. Of equals it returns the first.
func Nearest(word string, known []string) (nearest string, edits int) {
	word = strings.ToLower(word[:min(len(word), longest)])
	edits = 2 * longest
	for _, k := range known {
		if max(len(k)-len(word), len(word)-len(k)) >= edits {
			continue
		}
		if d := distance(word, strings.ToLower(k[:min(len(k), longest)])); d < edits {
			nearest, edits = k, d
		}
	}
	return nearest, edits
}

// Hint returns the end of an error about an unknown word. It asks whether the nearest one was meant,
// and is empty if that is far.
func Hint(word string, known []string) string {
	if nearest, edits := Nearest(word, known); edits <= len(word)/2 {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// HintOrList is Hint, but lists the known words if none is near.
func HintOrList(word string, known []string) string {
	return cmp.Or(Hint(word, known), "; write one of "+strings.Join(known, ", "))
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b string) int {
	var rows [3][longest + 1]int
	a, b = a[:min(len(a), longest)], b[:min(len(b), longest)]
	for i := range len(a) + 1 {
		row, above, twoAbove := &rows[i%3], &rows[(i+2)%3], &rows[(i+1)%3]
		for j := range len(b) + 1 {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = above[j-1]
			default:
				row[j] = 1 + min(above[j], row[j-1], above[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+twoAbove[j-2])
				}
			}
		}
	}
	return rows[len(a)%3][len(b)]
}
