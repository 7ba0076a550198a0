package profiles

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheGoAPIHasAConstructorForEachFlag(t *testing.T) {
	source, err := os.ReadFile("../nsjail/flags.go")
	if err != nil {
		t.Fatal(err)
	}
	var constructed, defined []string
	for _, match := range regexp.MustCompile(`return flag\("([^"]+)",`).FindAllSubmatch(source, -1) {
		constructed = append(constructed, string(match[1]))
	}
	for _, spec := range FlagSpecs() {
		defined = append(defined, spec.Name)
	}
	slices.Sort(constructed)
	slices.Sort(defined)
	constructed = slices.Compact(constructed)
	if len(defined) == 0 || !slices.Equal(constructed, defined) {
		t.Errorf("nsjail constructs\n%q, and the flags are\n%q", constructed, defined)
	}
}
