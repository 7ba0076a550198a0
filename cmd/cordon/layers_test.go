package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Whatever the programs can do with a sandbox, a user of the Go API can do too.
func TestProgramsUseTheAPIAndNothingBeneathIt(t *testing.T) {
	const module = "github.com/cordon/cordon/"
	list := func(field string, packages ...string) []string {
		out, err := exec.Command("go", append([]string{"list", "-f", `{{join .` + field + ` " "}}`}, packages...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return slices.DeleteFunc(strings.Fields(string(out)), func(path string) bool { return !strings.HasPrefix(path, module) })
	}
	// Profiles are part of the API. The rest know nothing of sandboxes.
	shared := []string{"profiles", "internal/fault", "internal/excerpt", "internal/companion", "internal/signals", "internal/goruntime"}
	beneath, imports := list("Deps", module+"nsjail"), list("Imports", ".", "../cordon-mcp", module+"internal/cli")
	if !slices.Contains(beneath, module+"internal/plan") || !slices.Contains(imports, module+"nsjail") {
		t.Fatalf("go list gave %q and %q", beneath, imports)
	}
	for _, path := range imports {
		if slices.Contains(beneath, path) && !slices.Contains(shared, strings.TrimPrefix(path, module)) {
			t.Errorf("%s is imported past nsjail", path)
		}
	}
}
