package policy

import (
	"fmt"
	"os"
	"slices"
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
		if group.Name == githubRead {
			hosts = "those of `@github` and its LFS storage, [read-only](requests.md#github-read-only)"
		}
		table += fmt.Sprintf("| `%s` | %s |\n", group.Name, hosts)
	}
	wantTable(t, "network.md", table)
}

func TestManualListsTheGroupsRules(t *testing.T) {
	table := "| group | rules |\n|---|---|\n"
	for _, group := range Groups() {
		if texts := slices.Concat(group.Requests, group.Redirects); len(texts) > 0 && group.Name != registries {
			table += fmt.Sprintf("| `%s` | `%s` |\n", group.Name, strings.Join(texts, "`, `"))
		}
	}
	wantTable(t, "requests.md", table)
}

func wantTable(t *testing.T, page, table string) {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(manual), table+"\n") {
		t.Errorf("docs/%s should have this table:\n%s", page, table)
	}
}
