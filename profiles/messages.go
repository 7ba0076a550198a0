package profiles

import (
	"fmt"
	"math"
	"strings"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
)

// clip keeps a hostile value from flooding a message.
func clip(text string) string { return excerpt.Start(text, 100) }

// quote escapes nothing: whoever prints the error does that, once.
func quote(text string) string { return `"` + clip(text) + `"` }

// withOrigin puts the place of a mistake before its cause: a file, line and key, or a flag.
func withOrigin(origin Origin, k *key, err error) error {
	if origin.Source == flagsSource {
		return fmt.Errorf("--%s: %w", k.flag, err)
	}
	return fmt.Errorf("%s: %s: %w", origin, k, err)
}

// unknownKey looks for what was meant in every section, as a key is misplaced
// about as often as it is misspelt.
func unknownKey(section, name string) error {
	best, least := &keys[0], math.MaxInt
	for i := range keys {
		k := &keys[i]
		score := 2 * min(fault.Distance(name, k.name), fault.Distance(name, k.String()))
		if k.section != section {
			score++
		}
		if score < least {
			best, least = k, score
		}
	}
	cause := "unknown key " + quote(dotted(section, name)) + "; the nearest is " + quote(best.String())
	switch {
	case 3*(least/2) > len(clip(name))+len(best.name):
		// Too far off to be what was meant.
		var names []string
		for _, k := range keysOf(section) {
			names = append(names, k.name)
		}
		return fault.New(cause, "remove it; the keys there are "+strings.Join(names, ", "))
	case best.section == section:
		return fault.New(cause, "write "+quote(best.name)+", or remove it")
	case best.section == "":
		return fault.New(cause, "put "+quote(best.name)+" at the top level")
	}
	return fault.New(cause, "put "+quote(best.name)+" inside "+quote(best.section))
}
