// Package robots parses, matches, extends and lints robots.txt files.
//
// It reads RFC 9309 as Google's parser does, with the differences that
// docs/rules.md lists. Parsing never fails, and every verdict names its line.
package robots
