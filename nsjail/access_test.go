package nsjail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// furnishedHome makes a home the current one, and its folder ws the current folder.
func furnishedHome(t *testing.T) string {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	for _, file := range []string{"ws/.git/config", "lib/a", "notes/a", ".config/tool/a", ".ssh/id", ".config/gh/hosts.yml", "odd\x1b/a"} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(home+"/"+file), 0o755), os.WriteFile(home+"/"+file, nil, 0o644))
	}
	if err = errors.Join(err, os.Symlink("../lib", home+"/ws/link"), os.Symlink("../.ssh", home+"/ws/keys")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		t.Setenv(name, "")
	}
	t.Chdir(home + "/ws")
	return home
}

func TestJudgeAccess(t *testing.T) {
	home := furnishedHome(t)
	for _, c := range []struct{ flags, request, want string }{
		{"", "write a", "allowed"},
		{"", "read /etc/passwd", "allowed"},
		{"", "write ~/.cache/tool/state", "allowed"},
		{"net=host", "connect a.test", "allowed"},
		{"approval=never", "write a", "allowed"},

		{"", "write ~/lib/a", "write ~/lib/a [{write ~/lib/a}]"},
		{"", "write link/a", "write ~/lib/a [{write ~/lib/a}]"},
		{"", "write ../lib/new/b", "write ~/lib and all that it holds [{write ~/lib}]"},
		{"", "write ~/odd\x1b/a", `write ~/odd\x1b/a [`},
		{"", "write ~/.config/tool/a", "write ~/.config/tool/a [{write ~/.config/tool/a}]"},
		{"", "read ~/notes/a", "read ~/notes/a [{read ~/notes/a}]"},
		{"profile=read-only", "write .", "[{write ~/ws}]"},
		{"", "connect https://A.test/x", "connect to a.test on ports 80 and 443 [{allow-host a.test}]"},
		{"", "connect db.test:5432", "connect to db.test:5432 [{allow-host db.test:5432}]"},
		{"", "connect localhost:3000", "port 3000 of the host's loopback [{host-port 3000}]"},
		{"net=open", "connect 10.1.2.3:22", "[{net open} {allow-host 10.1.2.3:22}]"},
		{"", "request post https://a.test/v1/*", "send POST a.test/v1/* [{allow-request POST a.test/v1/*}]"},
		{"allow-host=a.test", "request POST a.test/v1/*", "allowed"},
		{"allow-request=GET a.test/*", "request GET,WS a.test/s", "[{allow-request GET,WEBSOCKET a.test/s}]"},
		{"profile=ci", "request GET github.com/o/r/info/refs", "all else that @github:read allows [{allow-host @github:read}]"},

		{"allow-request=GET a.test/*", "connect a.test", "a.test is limited to GET a.test/* (flags) | ask for a request"},
		{"deny-host=a.test", "request GET a.test/", "refused: cannot ask to send GET a.test/: denied by a.test"},
		{"", "request GET 169.254.0.9/*", "refused: cannot ask to send GET 169.254.0.9/*: it is a link-local"},
		{"", "request GET *.test/*", "refused: *.test is more than one destination"},
		{"approval=never", "write ~/lib/a", "refused: cannot ask to write ~/lib/a: approval is never (flags) | pass --approval on-request"},
		{"approval=never", "connect a.test", "refused: cannot ask to connect"},
		{"deny-host=*.test", "connect a.test", "refused: cannot ask to connect to a.test:443: denied by *.test"},
		{"", "connect 169.254.0.9:80", "refused: cannot ask to connect to 169.254.0.9:80: it is a link-local"},
		{"", "connect 100.100.100.200:80", "refused: cannot ask to connect to 100.100.100.200:80: it is a link-local or metadata"},
		{"", "connect [fd00:ec2::254]:80", "refused: cannot ask to connect to [fd00:ec2::254]:80: it is a link-local or metadata"},
		{"", "connect *.test", "refused: *.test is more than one destination"},
		{"", "read ~/.ssh/id", "is a credential"},
		{"", "read keys/id", "is a credential"},
		{"", "write ~/.ssh/new", "is a credential"},
		{"read=~", "write ~/.config", "refused: cannot ask to write ~/.config: ~/.config holds the settings"},
		{"hide=~/notes", "read ~/notes/a", "is hidden by the profile"},
		{"protect=~/lib", "write ~/lib/a", "is protected"},
		{"protect=../l*", "write link/a", "is protected"},
		{"protect=~/lib/b", "write ~/lib/a", "[{write ~/lib/a}]"},
		{"", "write .git/config", "is protected"},
		{"", "write .cordon.json", "is protected"},
		{"", "write ~/new", "is the home"},
		{"", "write /", "is the home, or holds it"},
		{"", "remove a", "refused: cannot ask to"},
		{"", "write ", "refused: the target is empty"},
	} {
		var o Options
		if name, value, _ := strings.Cut(c.flags, "="); name == "profile" {
			o.Profile = value
		} else if name != "" {
			o.Flags = []profiles.Flag{{Name: name, Value: value}}
		}
		act, target, _ := strings.Cut(c.request, " ")
		got := "allowed"
		question, err := o.JudgeAccess(act, target)
		if err != nil {
			got = "refused: " + err.Error() + " | " + fault.Fix(err)
		} else if question != nil {
			got = fmt.Sprint(question.Action, " ", question.Grant)
			o.Flags = append(o.Flags, question.Grant...)
			if again, err := o.JudgeAccess(act, target); again != nil || err != nil {
				t.Errorf("%s: the grant does not serve: %v, %v", c.request, again, err)
			}
		}
		got = strings.ReplaceAll(got, home, "~")
		if !strings.Contains(got, c.want) {
			t.Errorf("%s %q:\ngot  %q\nwant %q", c.flags, c.request, got, c.want)
		}
	}
}
