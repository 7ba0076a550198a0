package companion

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
)

func TestEveryProgramIsNamed(t *testing.T) {
	sources, _ := filepath.Glob("../../cmd/*")
	unlisted := func(dir string) bool { return !slices.Contains(names, filepath.Base(dir)) }
	if len(sources) == 0 || slices.ContainsFunc(sources, unlisted) {
		t.Errorf("the programs are %v, and the protected ones %v", sources, names)
	}
}

func TestOnlyOtherProgramsUseThePackagedCompanions(t *testing.T) {
	dir, before := t.TempDir(), packaged
	path := dir + "/cordon-secret"
	if err := os.WriteFile(path, nil, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Cleanup(func() { packaged = before })
	packaged = nil
	const install = "go install -tags urfave_cli_no_docs " + module + "/cmd/cordon-secret@latest"
	if _, err := Find("cordon-secret", "a secret"); !strings.Contains(fault.Fix(err), install) {
		t.Errorf("on PATH alone: %v", err)
	}
	packaged = []string{dir}
	if found, err := Find("cordon-secret", "a secret"); found != path || !slices.Contains(All(), path) {
		t.Errorf("found %q of %v: %v", found, All(), err)
	}
	if got := places("/opt/cordon", "cordon-secret"); !slices.Equal(got, []string{"/opt/cordon-secret"}) {
		t.Errorf("cordon looks in %v", got)
	}
}
