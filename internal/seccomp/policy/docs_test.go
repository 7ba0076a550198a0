package policy

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestManualListsTheRules(t *testing.T) {
	code := func(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }
	var table strings.Builder
	table.WriteString("| calls | answer | under `nested` | why |\n|---|---|---|---|\n")
	for _, rule := range rules {
		calls := code(rule.Calls)
		if rule.When.Match != Always {
			var names []string
			for _, constant := range rule.When.Values {
				names = append(names, constant.Name)
			}
			calls += map[Match]string{
				OneOf: " with ", AnyBit: " with ", NoneOf: " except with ",
			}[rule.When.Match] + code(names)
		}
		nested := map[bool]string{true: "allowed", false: "refused"}[rule.Nesting]
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n", calls, unix.ErrnoName(rule.Errno), nested, rule.Why)
	}
	fmt.Fprintf(&table, "| any call numbered above %d | ENOSYS | refused |", LastKnown)
	fakes := "| calls | why |\n|---|---|\n"
	for _, filter := range Fakes() {
		for _, rule := range filter.Rules {
			fakes += "| " + code(rule.Calls) + " | " + rule.Why + " |\n"
		}
	}

	manual, err := os.ReadFile("../../../docs/seccomp.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{table.String(), fakes} {
		if !strings.Contains(string(manual), want) {
			t.Errorf("docs/seccomp.md should have this table:\n%s", want)
		}
	}
}
