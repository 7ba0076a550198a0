package plan

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDocsHoldTheLists(t *testing.T) {
	page, err := os.ReadFile("../../docs/files.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range slices.Concat(Credentials, []Group{
		{"System secrets", SystemSecrets},
		{"Kernel secrets", kernelSecrets},
		{"Top of every writable root", ProtectedNames},
		{"In the home", ProtectedInHome},
		{"Look empty", runtimeDirs},
		{"Shown again", passThrough},
		{"`--device gpu`", gpuNodes},
		{"A word of the name ends in", SecretWords},
		{"A word of the name is", SecretWholeWords},
		{"The value has 20 bytes or more and starts with", SecretPrefixes},
	}) {
		if row := "| " + list.Name + " | `" + strings.Join(list.Paths, "`, `") + "` |\n"; !strings.Contains(string(page), row) {
			t.Errorf("docs/files.md lacks this row:\n%s", row)
		}
	}
}
