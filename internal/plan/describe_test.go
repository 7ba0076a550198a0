package plan_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// longHash shortens the names in the state folder.
var longHash = regexp.MustCompile(`\b([0-9a-f]{6})[0-9a-f]{26}\b`)

// storeAlias is the short name of a project's store. It depends on the fixture's folder.
var storeAlias = regexp.MustCompile(`caches-v1/[0-9a-f]{10}\b`)

// describe returns a run's spec, and what the host must hold for it, one fact to a line.
func (f *fixture) describe(t *testing.T, profile *profiles.Profile, host plan.Host) (lines []string) {
	stable := strings.NewReplacer(f.top, "$T", imageID, "IMAGE", state.Key(host.Workspace), "PROJECT")
	say := func(format string, args ...any) {
		line := storeAlias.ReplaceAllString(stable.Replace(fmt.Sprintf(format, args...)), "caches-v1/ALIAS")
		lines = append(lines, longHash.ReplaceAllString(line, "$1"))
	}
	p, err := plan.Make(profile, host)
	if err != nil {
		say("refused: %v", err)
		say("fix: %s", fault.Fix(err))
		return lines
	}
	spec, err := p.Spec(plan.Launch{})
	must(t, err)
	say("init isolated=%t confined=%t runtime=%d uid=%d gid=%d as-root=%t",
		spec.Isolated, spec.Confined, spec.Runtime, spec.UID, spec.GID, spec.AsRoot)
	say("network own=%t route=%q host-ports=%v publish=%v",
		spec.OwnNetwork, spec.Network.Route, spec.Network.HostPorts, spec.Network.Publish)
	say("filter %s, and %d for each command", describeFilter(t, spec.Filter), len(p.Filters))
	for _, op := range spec.Mounts {
		// What a runtime sees of the system is package oci's to choose, from the real one.
		if !fsat.Within(op.Target, protocol.RuntimeRootInView) || op.Source == f.top+"/runtime" {
			say("mount %s", describeMount(op))
		}
	}
	say("landlock abi=%d", spec.Landlock.ABI)
	for _, rule := range spec.Landlock.Rules {
		say("landlock %s %s", describeRights(rule.Rights), rule.Path)
	}
	say("dir %s", p.Dir)
	for _, variable := range p.Env {
		say("env %s", variable)
	}
	if p.Network.Proxied() {
		hosts := p.Network.Policy
		say("proxy %s allow=%v deny=%v", hosts.Mode, hosts.Allow, hosts.Deny)
	}
	for _, private := range p.Private {
		for _, e := range private.Entries {
			say("private entry %s type=%o target=%q", e.Path, e.Type, e.Target)
		}
	}
	for _, root := range p.Guard.Roots {
		for _, line := range describeGuarded(root.Entries) {
			say("guard %s: %s", root.Path, line)
		}
	}
	for _, dir := range p.Guard.Git {
		say("audited git directory %s", dir.Dir)
	}
	for _, remap := range p.Remaps {
		say("remap %s from %d:%d", remap.Path, remap.UID, remap.GID)
	}
	if s := p.Staging; len(s.Roots) > 0 {
		say("stage roots=%v open=%v closed=%d git=%d", s.Roots, s.Open, len(s.Closed), len(s.Git))
	}
	say("scratch %v", p.Scratch)
	say("unkept %v", p.Unkept())
	return lines
}

func describeFilter(t *testing.T, filter seccomp.Program) string {
	for _, name := range []string{profiles.SeccompDefault, profiles.SeccompNested} {
		builtIn, err := seccomp.Builtin(name)
		must(t, err)
		if before, ok := bytes.CutSuffix(filter, builtIn); ok {
			return fmt.Sprintf("%s after %d bytes", name, len(before))
		}
	}
	return fmt.Sprintf("of %d bytes", len(filter))
}

func describeMount(op mounts.Op) string {
	words := []string{op.Kind.String(), op.Target}
	if op.Source != "" && op.Source != op.Target {
		words = append(words, "from", op.Source)
	}
	for bit, name := range strings.Fields("rw devices create optional from-inside on-host same-inode same-device") {
		if op.Flags&(1<<bit) != 0 {
			words = append(words, name)
		}
	}
	if op.Mode != 0 {
		words = append(words, fmt.Sprintf("mode=%o", op.Mode))
	}
	if op.ID != 0 && op.Kind != mounts.Bind { // a bind's is an inode's number
		words = append(words, fmt.Sprint("id=", op.ID))
	}
	if op.Data != "" {
		words = append(words, fmt.Sprintf("%q", op.Data))
	}
	for _, other := range op.Else {
		words = append(words, "else", describeMount(other))
	}
	return strings.Join(words, " ")
}

func describeRights(rights landlock.Rights) string {
	names := map[landlock.Rights]string{landlock.List: "list", landlock.Read: "read", landlock.Write: "write"}
	text := names[rights&^(landlock.Connect|landlock.Optional)]
	if rights&landlock.Connect != 0 {
		text += "+connect"
	}
	if rights&landlock.Optional != 0 {
		text += "+optional"
	}
	return text
}

// describeGuarded counts the free names from the built-in list, which would bury the rest.
func describeGuarded(entries []guard.Entry) (lines []string) {
	listed := 0
	for _, e := range entries {
		if e.Action == guard.Protected && slices.Contains(plan.ProtectedNames, e.Path) {
			listed++
		} else {
			lines = append(lines, fmt.Sprintf("%s action=%d exists=%t", e.Path, e.Action, e.Was != fsat.Identity{}))
		}
	}
	if listed > 0 {
		lines = append(lines, fmt.Sprint(listed, " free protected names"))
	}
	return lines
}
