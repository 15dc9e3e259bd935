// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the quadratic comparison; no name that we know comes near it.
const longest = 200

var separators = strings.NewReplacer("-", "", "_", "")

func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// Closest returns the candidate that word is a likely slip for.
func Closest(word string, candidates []string) (string, bool) {
	if len(word) > longest {
		return "", false
	}
	word = fold(word)
	best, bestDistance := "", min(1+len(word)/4, 3)+1
	for _, candidate := range candidates {
		if len(candidate) > longest {
			continue
		}
		if d := levenshtein.ComputeDistance(word, fold(candidate)); d < bestDistance && d < len(word) {
			best, bestDistance = candidate, d
		}
	}
	return best, best != ""
}

// Key is Closest for dotted keys, where a prefix too many or too few is also a likely slip.
func Key(key string, candidates []string) (string, bool) {
	for _, candidate := range candidates {
		a, b := "."+fold(key), "."+fold(candidate)
		if strings.HasSuffix(a, b) || strings.HasSuffix(b, a) {
			return candidate, true
		}
	}
	return Closest(key, candidates)
}

// Hint returns `; did you mean "x"?` to end a message with, or "".
func Hint(word string, candidates []string) string {
	if meant, ok := Closest(word, candidates); ok {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return ""
}
