package plan

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDocsHoldTheLists(t *testing.T) {
	holdsLists(t, "files.md", slices.Concat(Credentials, ProtectedInRoots, []Group{
		{"System secrets", SystemSecrets},
		{"Kernel secrets", kernelSecrets},
		{"In the home", ProtectedInHome},
		{"Look empty", runtimeDirs},
		{"Shown again", passThrough},
		{"`--device gpu`", gpuNodes},
	}))
	holdsLists(t, "watched.md", []Group{{"Always writable", stateFolders}})
	holdsLists(t, "homes.md", []Group{{"System folders", SystemFolders}, {"The caller's variables that are kept", SealedVariables}})
}

func holdsLists(t *testing.T, name string, lists []Group) {
	t.Helper()
	page, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range lists {
		if row := "| " + list.Name + " | `" + strings.Join(list.Paths, "`, `") + "` |\n"; !strings.Contains(string(page), row) {
			t.Errorf("docs/%s lacks this row:\n%s", name, row)
		}
	}
}

// endsInProtectedName relies on this.
func TestProtectedNamesHaveAtMostTwoParts(t *testing.T) {
	for _, name := range ProtectedNames {
		if !endsInProtectedName("/a/"+name) || !endsInProtectedName("/"+name) || endsInProtectedName("/a/"+name+"x") {
			t.Errorf("wrong about %s", name)
		}
	}
}
