package nsjail_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func TestConstructorsMeanWhatTheFlagsDo(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	load := func(flags ...profiles.Flag) *profiles.Profile {
		t.Helper()
		request, err := nsjail.Options{NoProject: true, Flags: flags}.Request()
		if err != nil {
			t.Fatal(err)
		}
		profile, err := profiles.Load(request)
		if err != nil {
			t.Fatalf("%v: %v", flags, err)
		}
		// The other fields keep the flags as they were spelled.
		var exported profiles.Profile
		for field, value := range reflect.ValueOf(profile).Elem().Fields() {
			if field.IsExported() {
				reflect.ValueOf(&exported).Elem().FieldByIndex(field.Index).Set(value)
			}
		}
		return &exported
	}
	for made, typed := range map[profiles.Flag][2]string{
		nsjail.Read("/a,b"):                       {"read", "/a,b"},
		nsjail.Write("/a"):                        {"write", "/a"},
		nsjail.Hide("*.pem"):                      {"hide", "*.pem"},
		nsjail.Protect("a"):                       {"protect", "a"},
		nsjail.Expose("~/.npmrc"):                 {"expose", "~/.npmrc"},
		nsjail.Socket("/s"):                       {"socket", "/s"},
		nsjail.Device("gpu"):                      {"device", "gpu"},
		nsjail.Mount("/a", "/b", false):           {"mount", "/a:/b"},
		nsjail.Mount("/a", "/b", true):            {"mount", "/a:/b:rw"},
		nsjail.Git(profiles.GitCommit):            {"git", "commit"},
		nsjail.Net(profiles.NetworkOpen):          {"net", "open"},
		nsjail.NetRoute(profiles.RouteLoopback):   {"net-route", "loopback"},
		nsjail.AllowRequest("GET a.test/*"):       {"allow-request", "GET a.test/*"},
		nsjail.SSH("git@a.test"):                  {"ssh", "git@a.test"},
		nsjail.AllowHost("a.test"):                {"allow-host", "a.test"},
		nsjail.DenyHost("a.test"):                 {"deny-host", "a.test"},
		nsjail.HostPort(5432):                     {"host-port", "5432"},
		nsjail.PublishAt(0, 8000):                 {"publish", "0:8000"},
		nsjail.Publish(8000):                      {"publish", "8000"},
		nsjail.KeepEnv("A"):                       {"env", "A"},
		nsjail.SetEnv("A", "b=c"):                 {"env", "A=b=c"},
		nsjail.UseSecret("KEY"):                   {"secret", "KEY"},
		nsjail.Seccomp("nested"):                  {"seccomp", "nested"},
		nsjail.Timeout(90 * time.Second):          {"timeout", "90s"},
		nsjail.Idle(time.Hour):                    {"idle", "1h"},
		nsjail.Memory(2 << 30):                    {"memory", "2GiB"},
		nsjail.TmpSize(64 << 20):                  {"tmp-size", "64MiB"},
		nsjail.CPUs(0.5):                          {"cpus", "0.5"},
		nsjail.Processes(100):                     {"processes", "100"},
		nsjail.Approval(profiles.ApprovalNever):   {"approval", "never"},
		nsjail.Engine(profiles.EngineLandlock):    {"engine", "landlock"},
		nsjail.InHome("a"):                        {"home", "a"},
		nsjail.Image("debian"):                    {"image", "debian"},
		nsjail.Waive(profiles.PromisePrivateProc): {"waive", "private-proc"},
	} {
		got, want := load(made), load(profiles.Flag{Name: typed[0], Value: typed[1]})
		if !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, load()) {
			t.Errorf("%v gives %+v, want %+v, which is not the default", made, got, want)
		}
	}
}

func TestAWrongFlagIsABadProfile(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	_, err := nsjail.Options{Flags: []profiles.Flag{nsjail.HostPort(-1)}}.CheckRead("/")
	if !errors.Is(err, nsjail.ErrBadProfile) || errors.Is(err, nsjail.ErrRefused) || nsjail.Fix(err) == "" {
		t.Errorf("got %v, with the fix %q", err, nsjail.Fix(err))
	}
}
