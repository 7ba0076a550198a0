package seccomp

import (
	"embed"
	"fmt"
	"runtime"
)

//go:generate go run ../cmd/cordon-seccomp generate .

//go:embed programs/*.bpf
var programs embed.FS

// Builtin returns the filter called "default" or "nested" for this machine. It
// covers the machine's 32-bit ABIs too. The names in policy.Fakes give the
// filters that go on top of these in an image.
func Builtin(name string) (Program, error) {
	return builtin(name, runtime.GOARCH)
}

func builtin(name, goarch string) (Program, error) {
	program, err := programs.ReadFile("programs/" + name + "_" + goarch + ".bpf")
	if err != nil {
		return nil, fmt.Errorf("no built-in seccomp filter %q for %s", name, goarch)
	}
	return program, nil
}
