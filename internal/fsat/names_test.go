package fsat

import (
	"os"
	"testing"
)

func TestNamesRulesOutOnlyWhatNoLookupFinds(t *testing.T) {
	// It is a tmpfs, whatever the temporary folder is.
	dir, err := os.MkdirTemp("/dev/shm", "cordon-names-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	listWith := func(name string) Names {
		if err := os.WriteFile(dir+"/"+name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		return Host.Names(dir)
	}
	names := listWith(".VSCode")
	for name, want := range map[string]bool{".idea": true, ".VSCode": false, ".vscode": false, ".v\u017fcode": false} {
		if names.Lacks(name) != want {
			t.Errorf("Lacks(%q) = %t", name, !want)
		}
	}
	if listWith(".\u212airo").Lacks(".kiro") || Host.Names("/proc").Lacks("none") || Host.Names(dir+"/none").Lacks("a") {
		t.Error("a listing that proves nothing has ruled a name out")
	}
}
