package hint

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/netns"
)

func TestPathsInArguments(t *testing.T) {
	for _, c := range []struct{ line, want, unwanted string }{
		{`cc -I/inc --sysroot=~/root -o /out a.c`, "/inc /home/me/root /ws/a.c", "/out"},
		{`cd ../lib && cat a >/log <"$HOME/in"`, "/lib/a /home/me/in", "/log"},
		{`PYTHONPATH=/a:~/b python3 -c 'open("/c"); x=[/d]'`, "/a /home/me/b /c /d", ""},
		{`curl https://srv/x -d @/body file:///f`, "/body ///f", "//srv/x"},
		{`cat "$DATA"/x /logs/*/y /run/$UNSET`, "/data/x /logs/ /run/", "/data"},
		{`env nice bash -c 'tee >/log; grep -r /pattern /src; echo /said'`, "/src", "/log /pattern /said"},
		{`cd "$UNSET"; cat a`, "", "/ws/a"},
		{`python3 -c 'print(4 / 2, x.split("/"))'`, "", "/"},
		{`ls /`, "/", ""},
		{`cat /before; (`, "/before", ""},
	} {
		var got []string
		command := &protocol.Command{Args: []string{"sh", "-c", c.line}, Dir: "/ws", Env: []string{"HOME=/home/me", "DATA=/data"}}
		for p := range Parse(command, nil).Paths {
			got = append(got, p)
		}
		found := func(p string) bool { return slices.Contains(got, p) }
		if len(slices.DeleteFunc(strings.Fields(c.want), found)) > 0 || slices.ContainsFunc(strings.Fields(c.unwanted), found) {
			t.Errorf("%s: got %q", c.line, got)
		}
	}
}

func TestPathsAreBounded(t *testing.T) {
	command := &protocol.Command{Args: []string{"cat"}, Dir: "/"}
	for i := range 5 * maxPaths {
		command.Args = append(command.Args, fmt.Sprint(i))
	}
	count := 0
	for range Parse(command, nil).Paths {
		count++
	}
	if count != maxPaths {
		t.Errorf("%d paths", count)
	}
}

func TestWhatCountsAsUsingAVariable(t *testing.T) {
	for text, want := range map[string]bool{
		`$DB`: true, `"${DB:?}"`: true, `$(DB)`: true, `process.env.DB`: true, `os.environ.get("DB")`: true, `ENV['DB']`: true,
		`Environment.GetEnvironmentVariable("DB")`: true, `url = env("DB")`: true,
		`grep DB file`: false, `$DB_NAME`: false, `$MY_DB`: false, "env\nDB": false,
	} {
		if uses(text, "DB") != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}

func TestOnlyTheNamedRecipesAreRead(t *testing.T) {
	const makefile = "A := b:c\r\n.PHONY: all\r\nall: x\r\n\t@one\r\n\r\n# a: comment\r\ntest check:\r\n\t-two\r\nrelease:\r\n\tthree"
	for targets, want := range map[string]string{"": "one\n", "check": "two\n", "release all": "one\nthree\n", "none": ""} {
		if got := recipes(makefile, strings.Fields(targets)); got != want {
			t.Errorf("%q: got %q", targets, got)
		}
	}
}

func TestInterpreterLines(t *testing.T) {
	for start, want := range map[string]string{
		"#!/bin/sh -e\nx": "/bin/sh", "#! /usr/bin/env -S A=b node --x": "node", "#!/usr/bin/env": "", "#!": "", "\x7fELF": "",
	} {
		if got := interpreterIn(start); got != want {
			t.Errorf("%q: got %q", start, got)
		}
	}
}

func TestWhichLeftoversAreDaemons(t *testing.T) {
	var got []string
	for _, h := range Daemons([]protocol.Daemon{
		{Name: "postgres", CommandLine: "/usr/lib/postgresql/15/bin/postgres\x00-D\x00db\x00", Detached: true},
		{Name: "postgres", CommandLine: "postgres: checkpointer\x00", Detached: true},
		{Name: "redis-server", CommandLine: "redis-server\x00--daemonize\x00yes\x00"},
		{Name: "build.sh", CommandLine: "/bin/bash\x00./build.sh\x00"},
		{Name: "java", CommandLine: "java\x00-cp\x00/opt/lib/gradle-launcher.jar\x00", Detached: true},
		{Name: "go", CommandLine: "/usr/bin/go\x00** telemetry **\x00", Detached: true},
		{Name: "gpg-agent", CommandLine: "gpg-agent\x00--daemon\x00", Detached: true},
	}, true) {
		got = append(got, h.UnsafeTarget)
	}
	if !slices.Equal(got, []string{"postgres", "redis-server"}) {
		t.Errorf("got %q", got)
	}
}

func TestAServerIsToldOfOnceAndOnlyIfItLasts(t *testing.T) {
	dir, listeners := t.TempDir(), Listeners{Network: netns.Config{Publish: []uint16{8080}}}
	// Each socket is a port and an inode.
	poll := func(sockets ...[2]int) (ports []string) {
		table := "heading\n"
		for _, s := range sockets {
			table += fmt.Sprintf("0: 0100007F:%04X 00000000:0000 0A 0:0 0:0 0 1000 0 %d 1\n", s[0], s[1])
		}
		for name, text := range map[string]string{"tcp": table, "sockstat": fmt.Sprintf("sockets: used 9\nTCP: inuse %d orphan 0\n", len(sockets))} {
			if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for _, h := range listeners.Poll(dir) {
			ports = append(ports, h.UnsafeTarget)
		}
		return ports
	}
	for inode := range 6 {
		if told := poll([2]int{3000, inode}); told != nil {
			t.Errorf("one test server after another: %q", told)
		}
	}
	var told []string
	for i := range 8 {
		for _, port := range poll([2]int{5173, 10}, [2]int{8080, 11}, [2]int{41234, 12}) {
			told = append(told, fmt.Sprint(port, " at poll ", i))
		}
	}
	if !slices.Equal(told, []string{"5173 at poll 1"}) {
		t.Errorf("got %q", told)
	}
	listeners = Listeners{}
	listeners.IgnoreExisting(dir)
	for range 4 {
		if told := poll([2]int{5173, 10}, [2]int{8080, 11}, [2]int{41234, 12}); told != nil {
			t.Errorf("another command's servers: %q", told)
		}
	}
}

func TestAPortThatTheHostUsesIsPublishedAtAnother(t *testing.T) {
	listeners := Listeners{HostDir: t.TempDir()}
	const table = "heading\n0: 0100007F:0BB8 00000000:0000 0A 0:0 0:0 0 1000 0 7 1\n"
	if err := os.WriteFile(listeners.HostDir+"/tcp", []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	for port, want := range map[uint16]string{3000: "--publish 0:3000", 3001: "--publish 3001"} {
		if got := listeners.fix(port).Fix.String(); got != want {
			t.Errorf("got %q, not %q", got, want)
		}
	}
}
