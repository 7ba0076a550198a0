package session

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/wire"
)

// newConfig returns how to start a session with these options. Its supervisor has no current folder.
func newConfig(o options.Options, stage supervisor.Staging) (config, error) {
	host, _, err := o.Locate()
	info, statErr := os.Stat(o.Profile)
	isStream := statErr == nil && (!info.Mode().IsRegular() || strings.HasPrefix(o.Profile, "/dev/"))
	if isStream && strings.Contains(o.Profile, "/") {
		return config{}, fault.New("a session reads its profile again and again, which it cannot do with "+o.Profile, "save it as a file")
	}
	if err == nil {
		o, err = o.WithSecretHosts()
	}
	absolute := func(name string) string {
		isFile := strings.Contains(name, "/") || strings.HasSuffix(name, ".json")
		if !isFile || filepath.IsAbs(name) || strings.HasPrefix(name, "~/") {
			return name
		}
		dir, _ := filepath.EvalSymlinks(host.Dir) // it has just been found
		return filepath.Join(dir, name)
	}
	var passed passedNames
	for _, flag := range o.Flags {
		name, _, isSet := strings.Cut(flag.Value, "=")
		if options.IsPerCommand(flag) && (flag.Name == "secret" || flag.Name == "env" && (isSet || os.Getenv(name) != "")) {
			passed = append(passed, name)
		}
	}
	o.Profile, o.Flags = absolute(o.Profile), slices.DeleteFunc(slices.Clone(o.Flags), options.IsPerCommand)
	for i, flag := range o.Flags {
		if flag.Name == "seccomp" {
			o.Flags[i].Value = absolute(flag.Value)
		}
	}
	if o.Workspace != "" {
		o.Workspace = host.Workspace
	}
	return config{Options: o, dir: host.Dir, stage: stage, passed: passed}, err
}

// readRecord returns how a session was started, if that can be read, and whether it crashed.
func readRecord(record []byte) (former *config, crashed bool) {
	former = new(config)
	if wire.Decode(record, former) != nil || former.version != configVersion {
		return nil, len(record) > 0
	}
	return former, former.dormant == ""
}

// config is how a session was started.
type config struct {
	version int
	// Options hold nothing that belongs to one command. dir is the starter's folder.
	options.Options
	dir   string
	stage supervisor.Staging
	// private sessions end with their starter; transient ones hold one job.
	private, transient bool
	// dormant is set, to the folder of the callers who are to wake it, once it has stopped for being idle or by a signal.
	dormant string
	// passed belongs to the command that starts it, so it is sent apart and is not in the record.
	passed passedNames
}

// passedNames are as plan.Host's Passed.
type passedNames []string

func (n *passedNames) Fields(c *wire.Codec) { wire.List(c, (*[]string)(n), wire.String) }

func (m *config) Fields(c *wire.Codec) {
	wire.Number(c, &m.version)
	if m.version != configVersion {
		return
	}
	wire.Bytes(c, &m.Profile)
	wire.Bytes(c, &m.Workspace)
	wire.Bool(c, &m.NoProject)
	wire.List(c, &m.Flags, report.FlagFields)
	wire.Bytes(c, &m.dir)
	wire.Number(c, &m.stage)
	wire.Bool(c, &m.private)
	wire.Bool(c, &m.transient)
	wire.Bytes(c, &m.dormant)
}
