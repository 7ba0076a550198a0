package main

import (
	"fmt"
	"os"
	"strings"
)

// makeProjects makes the inputs: an archive of 12,800 entries, 60 C files, and 100 npm packages of 100 files each.
const makeProjects = `
import json, os, random, shutil, subprocess, tarfile
random.seed(1)
def text(): return "".join("exports.f%d = () => %d;\n" % (i, random.getrandbits(40)) for i in range(random.randrange(10, 200)))
def write(path, contents):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "w").write(contents)
for folder in range(800):
    for file in range(15):
        write("tree/%d/%d.js" % (folder, file), text())
with tarfile.open("tree.tar", "w") as archive:
    archive.add("tree")
shutil.rmtree("tree")

for n in range(60):
    write("c/%d.c" % n, "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(
        "int f%d_%d(int x) { for (int i = 0; i < x; i++) printf(\"%%d\", rand() + i); return x; }\n" % (n, i) for i in range(20)))
write("c/Makefile", "CFLAGS = -O2\nall.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs $@ $^\n")

wanted = {}
os.makedirs("app/packed")
for n in range(100):
    for file in range(99):
        write("package/lib/%d/%d.js" % (file // 10, file), text())
    write("package/package.json", json.dumps({"name": "p%d" % n, "version": "1.0.0"}))
    with tarfile.open("app/packed/%d.tgz" % n, "w:gz") as archive:
        archive.add("package")
    wanted["p%d" % n] = "file:packed/%d.tgz" % n
shutil.rmtree("package")
write("app/package.json", json.dumps({"name": "app", "version": "1.0.0", "dependencies": wanted}))
subprocess.run("npm install --offline --no-audit --silent", shell=True, cwd="app", check=True)
`

// writes times work that is all changes to files, through the broker and with no sandbox.
func writes(s *scene) error {
	dir := s.home + "/writes"
	defer func() { _ = s.shell(s.home, "rm -rf writes .npm .local/state/cordon/changes") }()
	if err := s.shell(s.home, "mkdir writes; cd writes; git init -q"); err != nil {
		return err
	}
	if _, err := output(s.command(dir, "python3", "-c", makeProjects)); err != nil {
		return err
	}
	undoable := []string{"cordon", "run", "--undoable", "--"}
	const unpack, forget = "tar -xf tree.tar", "rm -rf ~/.local/state/cordon/changes; "
	for _, job := range []struct {
		what, before, line, goal, undoableGoal string
	}{
		{"make -j2 of 60 files", "rm -f c/*.[oa]", "make -s -j2 -C c", "goal: at most 1.05", ""},
		{"npm ci of 10,000 files", "rm -rf app/node_modules", "npm ci --prefix app --offline --no-audit --silent", "goal: at most 1.25", ""},
		{"unpacking 12,800 entries", "rm -rf tree", unpack, "goal: at most 2.2", "goal: at most 2.6"},
		{"grep -r of them", "[ -d tree ] || " + unpack, "grep -rc f0 tree", "", ""},
		{"rm -rf of them", unpack, "rm -rf tree", "", ""},
	} {
		var contenders []contender
		for _, prefix := range [][]string{nil, cordon, undoable, inPlace} {
			c := s.in(prefix, strings.Fields(job.line))
			c.dir, c.before = dir, forget+job.before+"; sync -f ."
			contenders = append(contenders, c)
		}
		t, err := s.race(7, contenders...)
		if err != nil {
			return err
		}
		row(job.what+": inside / outside", t[1], t[0], "ms", job.goal)
		row("  under --undoable / outside", t[2], t[0], "ms", job.undoableGoal)
		row("  under the landlock engine / outside", t[3], t[0], "ms", "")
	}
	if err := s.shell(dir, unpack+"; mkdir small; touch small/file"); err != nil {
		return err
	}
	var renames []contender
	for _, name := range []string{"tree", "small"} {
		c := s.in(undoable, []string{"mv", name, name + ".moved"})
		c.dir, c.before = dir, fmt.Sprintf("[ -d %s ] || mv %[1]s.moved %[1]s", name)
		renames = append(renames, c)
	}
	t, err := s.race(30, renames...)
	if err == nil {
		row("--undoable mv of a folder of 12,800 entries / of one", t[0], t[1], "ms", "goal: 1")
	}
	return err
}

// interruptedLoop makes and removes a folder under a 100 Hz timer. Python's handlers lack SA_RESTART, and it
// does not try these two calls again. It prints how many calls failed, how many signals came, and the microseconds a call took.
const interruptedLoop = `
import os, signal, time
signals = failed = calls = 0
def count(*_):
    global signals
    signals += 1
signal.signal(signal.SIGALRM, count)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
began = time.monotonic()
while signals < 2000:
    for call in os.mkdir, os.rmdir:
        while True:
            try:
                calls += 1
                call("interrupted")
                break
            except InterruptedError:
                failed += 1
signal.setitimer(signal.ITIMER_REAL, 0)
print(failed, signals, round((time.monotonic() - began) / calls * 1e6))
`

// interrupts counts the signals that fail a call with EINTR, which they can until the broker has received it.
func interrupts(s *scene) error {
	for _, run := range []struct {
		what string
		args []string
	}{
		{"outside", nil},
		{"inside", cordon},
		{"inside, with --report", []string{"cordon", "run", "--report", os.DevNull, "--"}},
	} {
		out, err := output(s.command(s.workspace, s.in(run.args, []string{"python3", "-c", interruptedLoop}).args...))
		var failed, signals, micros int
		if err == nil {
			_, err = fmt.Sscan(out, &failed, &signals, &micros)
		}
		if err != nil {
			return err
		}
		fact("mkdir and rmdir under a 100 Hz timer, "+run.what, fmt.Sprintf("%d EINTR of %d signals; %d µs", failed, signals, micros), "")
	}
	return nil
}
