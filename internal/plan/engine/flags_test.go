package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// load takes flags as NAME=VALUE, with spaces between them. An underscore stands for a space in a value.
func load(t *testing.T, name, flags string) *profiles.Profile {
	t.Helper()
	request := profiles.Request{Profile: name, Workspace: t.TempDir()}
	for flag := range strings.FieldsSeq(flags) {
		name, value, _ := strings.Cut(flag, "=")
		request.Flags = append(request.Flags, profiles.Flag{Name: name, Value: strings.ReplaceAll(value, "_", " ")})
	}
	profile, err := profiles.Load(request)
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func TestNoWaiverSetsAFlagAside(t *testing.T) {
	const yolo, inPlace = "danger-full-access", "engine=landlock writes=watched "
	var all []string
	for _, row := range Table {
		all = append(all, string(row.Promise))
	}
	for _, c := range []struct{ profile, flags, void string }{
		{yolo, "allow-host=a.test", "--allow-host a.test"},
		{yolo, "net=open deny-host=a.test", "--deny-host a.test"},
		{yolo, "allow-request=GET_a.test/", "--allow-request 'GET a.test/'"},
		{"ci", inPlace + "host-port=80", "--host-port 80"},
		{"ci", inPlace + "publish=80", "--publish 80"},
		{yolo, "net=none", "--net none"},
		{yolo, "hide=a", "--hide a"},
		{yolo, "protect=a", "--protect a"},
		{yolo, "read=a", "--read a"},
		{yolo, "mount=a:/a", "--mount a:/a"},
		{yolo, "git=commit", "--git commit"},
		{yolo, "seccomp=default", "--seccomp default"},
		{yolo, "net=host git=write seccomp=none write=a", ""},
		{"ci", "engine=host", ""},
		{"ci", "engine=host git=write", ""},
		{"ci", inPlace, ""},
		{"ci", inPlace + "net=none", ""},
		{"ci", inPlace + "allow-host=a.test", "--allow-host a.test"},
		{"ci", inPlace + "mount=a:/a", "--mount a:/a"},
		{"ci", inPlace + "git=commit", "--git commit"},
		{"ci", inPlace + "git=write hide=/outside", ""},
		{"ci", "allow-host=a.test hide=a git=commit mount=a:/a", ""},
	} {
		profile := load(t, c.profile, c.flags+" waive="+strings.Join(all, ","))
		err := Facts{Engine: For(profile), Profile: profile, ABI: 4, InWritableRoot: []profiles.Promise{profiles.PromiseProtect}}.Check()
		if (err == nil) != (c.void == "") || err != nil && !strings.HasPrefix(err.Error(), c.void+" would have no effect") ||
			strings.Contains(fault.Fix(err), "--waive") {
			t.Errorf("%+v: %v; fix: %s", c, err, fault.Fix(err))
		}
	}
}

func TestFallbackNamesTheContainerProfile(t *testing.T) {
	const waive = "--waive private-tmp,private-proc,kill-tree"
	usual := Broken{profiles.PromisePrivateTmp, profiles.PromisePrivateProc, profiles.PromiseKillTree}
	for _, c := range []struct {
		profile     string
		err         error
		ending, fix string
	}{
		{"", usual, "kill-tree", "-p container, or with any profile " + waive},
		{"ci", usual, "which the profile container waives", waive},
		{"", append(Broken{profiles.PromiseFiles}, usual...), "kill-tree", "--waive files," + waive[len("--waive "):]},
		{"container", fault.New("no staging", "leave it out"), "no staging", "leave it out"},
	} {
		cause := fault.New("no namespace", "allow one")
		got := fault.Flatten(ExplainFallback(load(t, c.profile, ""), cause, c.err))
		if len(got) != 2 || !errors.Is(got[0], cause) || !strings.HasSuffix(got[1].Error(), c.ending) || fault.Fix(got[1]) != c.fix {
			t.Errorf("%+v: got %q, with the fix %q", c, got, fault.Fix(got[len(got)-1]))
		}
	}
}
