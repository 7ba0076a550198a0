//go:build cgo

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
)

const committedDir = "../../seccomp"

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Versions of libseccomp lay a program out differently, so verdicts are compared.
func TestCommittedProgramsAreFresh(t *testing.T) {
	dir := t.TempDir()
	for _, folder := range []string{"programs", "testdata"} {
		if err := os.Mkdir(filepath.Join(dir, folder), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := run([]string{"generate", dir}, nil, nil); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(read(t, dir, "testdata/numbers.json"), read(t, committedDir, "testdata/numbers.json")) {
		t.Error("numbers.json is stale; run go generate ./seccomp")
	}
	for goarch, abis := range policy.ABIs {
		for _, source := range slices.Concat(policy.Filters(), policy.Fakes()) {
			name := "programs/" + source.Name + "_" + goarch + ".bpf"
			fresh, committed := seccomptest.New(t, read(t, dir, name)), seccomptest.New(t, read(t, committedDir, name))
			for _, abi := range abis {
				for nr := range seccomptest.Numbers(abi) {
					arguments := []seccomptest.Args{{}}
					if fresh.ReadsArgs(abi.Audit, nr) || committed.ReadsArgs(abi.Audit, nr) {
						arguments = seccomptest.Arguments()
					}
					for _, args := range arguments {
						if got, want := committed.Run(abi.Audit, nr, args), fresh.Run(abi.Audit, nr, args); got != want {
							t.Fatalf("%s gives %s call %#x%#x verdict %#x, want %#x; run go generate ./seccomp",
								name, abi.Name, nr, args, got, want)
						}
					}
				}
			}
		}
	}
}
