// Package doctor finds out what works on this host, by launching real sandboxes. It runs on the host.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/client"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// Finding is one line of a diagnosis.
type Finding struct {
	Name string `json:"name"`
	// Status is "ok", "limited" or "failed". Only the last stops a default run.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// The values of Finding.Status.
const (
	StatusOK      = "ok"
	StatusLimited = "limited"
	StatusFailed  = "failed"
)

// probe runs in the sandbox, with a file that is hidden and a folder that is
// not writable, and the name of one more set of capabilities that must be empty.
// Each line exits with its own status if the sandbox has a gap.
const probe = `echo x >made || exit 11
read -r line <"$1" && exit 12
echo x >"$2/made" && exit 13
while read -r name value; do case $name$value in CapEff:*[1-9a-f]*|CapPrm:*[1-9a-f]*|$3:*[1-9a-f]*|NoNewPrivs:0|Seccomp:0) exit 14;; esac; done </proc/self/status`

var probeGaps = map[int]string{
	11: "the workspace is not writable", 12: "a hidden file is readable", 13: "a read-only folder is writable",
	14: "a capability is left, or no filter is loaded",
}

// Diagnose launches a real sandbox, and reports what works on this host.
func Diagnose() []Finding {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // it has no way to fail
	abi := landlock.ABI()
	findings := []Finding{{Name: "kernel", Status: StatusOK, Detail: "Linux " + unix.ByteSliceToString(kernel.Release[:])}}
	addFinding := func(name string, good bool, yes, no, fix string) {
		if good {
			findings = append(findings, Finding{name, StatusOK, yes, ""})
		} else {
			findings = append(findings, Finding{name, StatusLimited, no, fix})
		}
	}

	switch result, err := launchProbe(profiles.EngineNamespaces); {
	case errors.Is(err, supervisor.ErrNoNamespaces):
		findings = append(findings, findingsWithoutNamespaces(err)...)
	case err != nil:
		findings = append(findings, Finding{"sandbox", StatusFailed, err.Error(), fault.Fix(err)})
	default:
		findings = append(findings,
			Finding{"sandbox", StatusOK, "a real sandbox started, with no capability and a seccomp filter, and held", ""})
		addFinding("writes", result.WhyWatched == "", "broker: cordon makes each change to a writable folder, and refuses protected names",
			"watched: protected names are cleaned up afterwards, since "+result.WhyWatched,
			"use Linux 5.19 or later, with no other seccomp listener, and leave filesystem.writes out of your settings")
		addFinding("private-proc", !result.Fallbacks.Has(mounts.Proc), "the command sees only its own processes",
			"waived: the command sees other processes' names and arguments",
			"run outside the container, or with its /proc uncovered")
		addFinding("caches", !result.Fallbacks.Has(mounts.Overlay), "private caches start from the host's and stay warm",
			"caches that start from the host's are not kept between runs: "+result.Fallbacks.String(),
			"set XDG_STATE_HOME to a folder on ext4, xfs or btrfs")
		findings = append(findings, networkFinding(), proxyFinding())
	}
	version := fmt.Sprintf("ABI %d", abi)
	addFinding("landlock", abi >= landlock.FilesABI, version, version+": no second wall, so runs need --waive landlock",
		"use Linux 5.19 or later with landlock in its lsm= list")
	addFinding("host-sockets", abi >= landlock.ConnectABI, "Landlock refuses every host socket that is not named",
		"host sockets that are bound after a run starts, outside the runtime folders, can be reached",
		"use a kernel with Landlock ABI 9")
	addFinding("net-host", abi >= landlock.ScopeABI, "--net host keeps abstract sockets out of reach",
		"--net host reaches abstract sockets, so it needs --waive host-sockets", "use Linux 6.12 or later")
	compiler, _, err := supervisor.FindCompiler()
	addFinding("seccomp-files", err == nil, "compiled by "+compiler,
		"only the built-in filters work: cordon-seccomp is missing", fault.Fix(err))
	return slices.Concat(findings, []Finding{limitsFinding()}, secretFindings(), toolchainFindings())
}

func launchProbe(engine profiles.Engine, more ...profiles.Flag) (supervisor.Result, error) {
	store, err := options.OpenState()
	if err != nil {
		return supervisor.Result{}, err
	}
	defer store.Close()
	dir, err := os.MkdirTemp("", "cordon-doctor-")
	if err != nil {
		return supervisor.Result{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return supervisor.Result{}, err
	}
	workspace := dir + "/workspace"
	for _, sub := range []string{workspace, dir + "/other", dir + "/cache"} {
		if err := os.Mkdir(sub, 0o700); err != nil {
			return supervisor.Result{}, err
		}
	}
	if err := os.WriteFile(dir+"/other/secret", []byte("secret\n"), 0o600); err != nil {
		return supervisor.Result{}, err
	}
	// Elsewhere the bounding set may be out of reach, and no_new_privs does its work.
	lastSet := "CapInh"
	if engine == profiles.EngineNamespaces {
		lastSet = "CapBnd"
	}
	cmd := shell("exec 2>/dev/null\n"+probe, "probe", dir+"/other/secret", dir+"/other", lastSet)
	cmd.Workspace, cmd.Flags, cmd.Capture = workspace, more, true
	for _, flag := range [][2]string{
		{"read", dir + "/other"},
		{"hide", dir + "/other/secret"},
		{"env", "GOCACHE=" + dir + "/cache"},
		{"timeout", "1m"},
		{"engine", string(engine)},
		{"seccomp", profiles.SeccompDefault},
	} {
		cmd.Flags = append(cmd.Flags, profiles.Flag{Name: flag[0], Value: flag[1]})
	}
	result := cmd.Run()
	err = errors.Join(result.Err(), caches.Forget(store, workspace))
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("the sandbox does not hold: %s (exit %d)", probeGaps[result.ExitCode], result.ExitCode)
	}
	return result, err
}

// shell returns a command that leaves the calling process's streams and signals alone.
// It fetches no secret: that could prompt, and the one for the user's workspace is not the one for a probe's.
func shell(args ...string) *client.Cmd {
	return &client.Cmd{
		Context: context.Background(), Embedded: true, FakeSecrets: true, Args: append([]string{"/bin/sh", "-c"}, args...),
	}
}
