package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cordon/cordon/"

// list returns a field of go list, such as Imports or Deps, for some packages. It keeps only our own, without the module's name.
func list(t *testing.T, field string, packages ...string) (paths []string) {
	t.Helper()
	args := []string{"list", "-f", `{{join .` + field + ` " "}}`}
	for _, name := range packages {
		args = append(args, module+name)
	}
	out, err := exec.Command("go", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if name, ours := strings.CutPrefix(path, module); ours {
			paths = append(paths, name)
		}
	}
	if len(paths) == 0 {
		t.Fatalf("go list gave no %s of %q", field, packages)
	}
	return paths
}

// Whatever the programs can do with a sandbox, a user of the Go API can do too.
func TestProgramsUseTheAPIAndNothingBeneathIt(t *testing.T) {
	// Profiles are part of the API. The rest know nothing of sandboxes.
	shared := []string{
		"profiles", "internal/fault", "internal/excerpt", "internal/tilde", "internal/companion", "internal/signals",
		"internal/goruntime", "internal/procfs",
	}
	beneath, imports := list(t, "Deps", "nsjail"), list(t, "Imports", "cmd/cordon", "cmd/cordon-mcp", "internal/cli")
	if !slices.Contains(beneath, "internal/plan") || !slices.Contains(imports, "nsjail") {
		t.Fatalf("go list gave %q and %q", beneath, imports)
	}
	for _, path := range imports {
		if slices.Contains(beneath, path) && !slices.Contains(shared, path) {
			t.Errorf("%s is imported past nsjail", path)
		}
	}
}

func TestTheAPIBuildsNoSandboxItself(t *testing.T) {
	for _, path := range list(t, "Imports", "nsjail") {
		if slices.Contains([]string{"mounts", "netns", "seccomp", "internal/wire"}, path) || strings.HasPrefix(path, "internal/sandbox") {
			t.Errorf("nsjail imports %s", path)
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	// Each may import only those after it.
	order := []string{
		"nsjail", "internal/doctor", "internal/client", "internal/session", "internal/approval",
		"internal/supervisor", "internal/options", "internal/plan",
	}
	for i, name := range order {
		for _, path := range list(t, "Deps", name) {
			if slices.Contains(order[:i], path) {
				t.Errorf("%s depends on %s", name, path)
			}
		}
	}
}
