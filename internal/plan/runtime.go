package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/oci"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/profiles"
)

// programDirs are searched in PATH's place, which may lead into a workspace.
var programDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/run/current-system/sw/bin"}

// addRuntime adds to a spec what an OCI runtime needs to start commands in it.
func (p *Plan) addRuntime(spec *protocol.Spec) error {
	profile := p.givenProfile
	spelled, err := findRuntime(profile, p.Engine.Name)
	if err != nil {
		return err
	}
	program, err := filepath.EvalSymlinks(spelled)
	if err != nil {
		return err
	}
	if p.mayHaveWritten(spelled) {
		return fault.New(fmt.Sprintf("the runtime %s lies where a sandbox can write, and would run outside its wall", spelled),
			"install it elsewhere, such as in /usr/local/bin")
	}
	// It starts in the container before the filter is loaded, and a command can change an image's libraries.
	if profile.Image != "" && hasLoader() {
		return fault.New(fmt.Sprintf("on an image the %s engine needs a cordon that uses no C library", p.Engine.Name),
			"install cordon's package, or build it with CGO_ENABLED=0")
	}
	settings := oci.Settings{
		Engine: string(p.Engine.BehavesAs), OwnKernel: p.Engine.OwnKernel, Landlock: spec.Landlock,
		HostSockets: p.reachesHostSockets(),
	}
	spec.Runtime = protocol.SharedKernel
	if p.Engine.OwnKernel {
		spec.Runtime = protocol.OwnKernel
	}
	spec.Mounts, err = oci.AddRuntimeRoot(spec.Mounts, settings, program, p.givenHost.Programs[0])
	return err
}

// mayHaveWritten reports whether a sandbox of this workspace may have put a
// host file, or a link on the way to it, where it is.
func (p *Plan) mayHaveWritten(spelled string) bool {
	found := resolve(spelled, p.files.at)
	return slices.ContainsFunc(append(found.links, found.path), func(file string) bool {
		return slices.ContainsFunc(p.exposed, func(root string) bool { return fsat.Within(file, root) })
	})
}

// findRuntime returns the path of an OCI engine's program.
func findRuntime(profile *profiles.Profile, engine profiles.Engine) (string, error) {
	if engine == profiles.EngineKrun {
		if err := unix.Access("/dev/kvm", unix.R_OK|unix.W_OK); err != nil {
			return "", fault.New("krun cannot use /dev/kvm: "+err.Error(),
				"join the group that owns it, on a host with virtualisation; or use --engine runsc")
		}
	}
	if named, ok := profile.Runtimes[string(engine)]; ok {
		if !isProgram(named) {
			return "", fault.New(fmt.Sprintf("the runtime %s is to be %s, which is not a program", engine, named), `correct "runtimes" in your settings`)
		}
		return named, nil
	}
	for _, dir := range programDirs {
		if program := dir + "/" + string(engine); isProgram(program) {
			return program, nil
		}
	}
	return "", fault.New(fmt.Sprintf("%s is not in %s; PATH is not searched", engine, strings.Join(programDirs, ", ")),
		fmt.Sprintf(`install it, or name it in your settings: "runtimes": {%q: "/path/to/%[1]s"}`, engine))
}

// hasLoader reports whether the running program is linked dynamically.
func hasLoader() bool {
	const atBase = 7
	vector, _ := unix.Auxv() // the runtime always has it on Linux
	return slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == atBase && entry[1] != 0 })
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}
