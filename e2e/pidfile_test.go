//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestPidFileOfALiveProcessIsKept(t *testing.T) {
	asEach(t, func(w *world) {
		server := w.start(w.command("sleep", "999"))
		pid := fmt.Sprint(server.Process.Pid)
		const acts = `for act in 'echo 1 >s.pid' 'rm -f s.pid' 'echo 1 >n; mv -f n s.pid' 'mv s.pid m' 'ln s.pid l'; do
			if (eval "$act") 2>/dev/null; then echo "$act"; touch s.pid; fi; done | wc -l`
		w.write("s.pid", pid+"\n/data\n")
		w.inside(acts).prints("0\n")
		w.inside("rm s.pid").fails().says("process " + pid + ", which runs on the host")

		// The number is a live process's by chance: the file is older than that, or a sandbox wrote it.
		w.host("echo " + pid + " >old.pid; touch -d '1 hour ago' old.pid")
		// One file at a time, since two paths may share a mark.
		w.inside("set -e; rm old.pid; echo " + pid + " >n; mv n a.pid; echo " + pid + " >a.pid").succeeds()
		w.inside("set -e; rm a.pid; echo " + pid + " >n; mv n b.pid").succeeds()
		w.inside("rm b.pid").succeeds()

		w.must(server.Process.Kill())
		server.wait()
		w.inside(acts).prints("5\n")
	})
}

func TestPidFileOfAContainerIsStale(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("docker.pid", "1\n")
		w.inside("rm docker.pid").succeeds()
		w.write("s.pid", fmt.Sprintln(w.start(w.command("sleep", "999")).Process.Pid))
		w.inside("echo 1 >s.pid").fails().says("--write ")
		w.inside("echo 1 >s.pid; rm s.pid", "--write", "s.pid").succeeds()
	})
}

func TestPidFileOfAnotherSandboxIsKept(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.startPaused("echo $$ >s.pid; pause 1")
		w.inside("rm s.pid").fails().says("another sandbox")
		r.finish().succeeds()
		w.inside("rm s.pid").succeeds()
	})
}

// PostgreSQL does not run as root.
func TestToolPostgresStartsNoSecondServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	programs, err := filepath.Glob("/usr/lib/postgresql/*/bin")
	w.must(err)
	if len(programs) == 0 {
		t.Fatal("PostgreSQL is not installed")
	}
	prefix := "PATH=" + programs[0] + ":$PATH; "
	const start = `pg_ctl -s -D pg -l /tmp/log -o "-c listen_addresses= -k /tmp -F" start`
	w.host(prefix + "initdb -N -D pg >/dev/null; mkdir ~/run")
	server := w.start(w.command(programs[0]+"/postgres", "-D", "pg", "-F", "-c", "listen_addresses=", "-k", w.path("~/run")))
	w.eventually(func() bool { return w.exec(programs[0]+"/pg_isready", "-h", w.path("~/run")).code == 0 }, server.stderr.String)
	lock := w.read("pg/postmaster.pid")
	w.inside(prefix + start).fails().says("postmaster.pid: it is the pid file of process")
	if w.read("pg/postmaster.pid") != lock {
		t.Error("the pid file has changed")
	}
	w.host(prefix + "pg_ctl -s -D pg stop")
	server.wait().exits(0)
	// The first server is killed with its sandbox, and leaves its pid file to the second.
	for range 2 {
		w.inside(prefix + start + " && psql -h /tmp -Atc 'select 1' postgres").exits(0).prints("1\n")
	}
}
