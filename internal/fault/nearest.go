package fault

import (
	"math"
	"strings"

	"github.com/xrash/smetrics"
)

// Distance says how far a word is from a valid one. A changed letter costs as
// much as two missing ones, so that a short word is not near every other short word.
func Distance(typed, valid string) int {
	const longest = 100
	return smetrics.WagnerFischer(strings.ToLower(typed[:min(len(typed), longest)]), strings.ToLower(valid), 1, 1, 2)
}

// Nearest returns the valid word that was most likely meant.
func Nearest(typed string, valid []string) string {
	best, least := "", math.MaxInt
	for _, word := range valid {
		if d := Distance(typed, word); d < least {
			best, least = word, d
		}
	}
	return best
}
