package policy

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestManualListsTheGroups(t *testing.T) {
	table := "| group | hosts |\n|---|---|\n"
	for _, group := range Groups() {
		hosts := "`" + strings.Join(group.Hosts, "`, `") + "`"
		if group.Name == registries {
			hosts = "all of the above but GitHub's, and your [mirrors](#mirrors)"
		}
		table += fmt.Sprintf("| `%s` | %s |\n", group.Name, hosts)
	}
	manual, err := os.ReadFile("../../../docs/network.md")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(manual), table+"\n") {
		t.Errorf("docs/network.md should have this table:\n%s", table)
	}
}
