//go:build e2e

package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/profiles"
)

var sharedFolders = []string{"/tmp", "/var/tmp", "/dev/shm"}

// nameInShared returns a free path in one of sharedFolders. All that begins with it is removed after the test.
func (w *world) nameInShared(folder string) string {
	name := folder + "/cordon-e2e-" + rand.Text()
	w.t.Cleanup(func() {
		for _, left := range w.beginningWith(name) {
			w.must(os.RemoveAll(left))
		}
	})
	return name
}

func (w *world) beginningWith(name string) []string {
	paths, err := filepath.Glob(name + "*")
	w.must(err)
	return paths
}

// plantInShared makes a file of the account's there, as another program would.
func (w *world) plantInShared(folder string) string {
	name := w.nameInShared(folder)
	w.write(name, "hunter2\n")
	return name
}

func TestOwnFilesInSharedFolders(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		const use = `set -e; for own; do
			echo a >$own; echo b >>$own; sed -i s/a/c/ $own; ln $own $own.hard; mv $own.hard $own.moved; cat $own.moved
			d=$(mktemp -d $own.XXXXXX); mkdir -p $d/a/b; cp $own $d/a/b/f; ln -s a/b/f $d/link; chmod 600 $d/link; touch $d/a
			mv $d/a $d/c; ls $d/c/b; mv $d/c/b/f kept; mv kept $d; probe own-socket $own.socket; flock $own.lock true
			cp -r $d $d.copy; rm -r $d.copy; chmod 0 $d/c
		done`
		var names []string
		for _, folder := range sharedFolders {
			names = append(names, w.nameInShared(folder))
		}
		for _, flags := range [][]string{nil, {"--hide", "secret"}} {
			o := r.run("set -- "+strings.Join(names, " ")+"; "+use, flags...).succeeds().prints(strings.Repeat("c\nb\nf\n", 3))
			for _, name := range names {
				o.check(len(w.beginningWith(name)) == 0, "nothing left of "+name)
			}
		}
		r.run("cp /bin/true " + names[0] + "; " + names[0]).exits(126).says("in /tmp cannot be executed").says("mktemp -d")
		r.run(`d=$(mktemp -d); cp /bin/true "$d"; "$d/true"`).succeeds()
		r.noRunIsLeft()
	})
}

func TestOthersFilesInSharedFoldersStayClosed(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		file, folder, own := w.plantInShared("/tmp"), w.nameInShared("/tmp"), w.nameInShared("/tmp")
		w.write(folder+"/inner", "hunter2\n")
		script := "f=" + file + " d=" + folder + " own=" + own + "; echo own >$own\n"
		acts := []string{
			"cat $f", "cat <>$f", "cat $d/inner", "ln $f $own.hard", "ln -s $f $own.link && cat $own.link",
			"echo x >>$f", "chmod 600 $f", "touch $f", "truncate -s0 $f", "touch $d/new", "mv $own $d", "chmod 700 $d",
			"mv $f $own.moved && mv $own.moved $f", "cp $f $own; probe rename-only $own $f", "rm -f $f", "rm -r $d",
		}
		for _, act := range acts {
			script += "(" + act + ") >/dev/null 2>&1 && echo did\n"
		}
		for _, flags := range [][]string{nil, {"--hide", "secret"}} {
			r.run(script+"cat $own", flags...).prints("own\n").
				check(w.read(file)+w.read(folder+"/inner") == "hunter2\nhunter2\n", "the files as they were")
		}
		r.agreesWithCheck([]string{"!read:" + file, "!write:" + file, "!write:" + folder + "/new", "write:" + own + "/new"})
		// Landlock decides on listings, unless the broker must.
		r.agreesWithCheck([]string{"!read:" + folder}, "--hide", "secret")
		r.run("echo x >" + file).fails().says("refused to write " + file).says("--write")
		w.host(script).prints(strings.Repeat("did\n", len(acts)))
	})
}

func TestSharedFoldersAreCleanedAfterAKill(t *testing.T) {
	asEach(t, func(w *world) {
		r, own := w.withEngine(profiles.EngineLandlock), w.nameInShared("/tmp")
		run := w.startPaused("cd /tmp; own="+own+"; mkdir $own $own.shared; touch $own/a $own.shared/a $own.replaced; pause made"+
			"; cat $own.shared/theirs $own.replaced || pause refused", r.asFlags()...)
		w.host("echo theirs >" + own + ".shared/theirs; cp " + own + ".shared/theirs " + own + ".new; mv " + own + ".new " + own + ".replaced")
		run.resume("refused")
		r.run("cat " + own + "/a || rm -r " + own).fails()
		tree := descendantsOf(run.Process.Pid)
		run.kill()
		w.awaitEndOf(tree)
		w.host("ls " + own).prints("a\n")
		r.run("true").exits(0)
		w.host("find "+own+"*").prints(own+".replaced\n"+own+".shared\n"+own+".shared/theirs\n").
			check(!strings.Contains(run.stdout.String(), "theirs"), "the host's files closed to the run")
		r.noRunIsLeft()
	})
}

func TestASessionKeepsItsFilesInSharedFolders(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	s, own := r.namedSession("s"), r.nameInShared("/tmp")
	s.run("echo shared >"+own+`; echo private >"$TMPDIR/a"`, r.asFlags()...).succeeds()
	r.host("echo copied | cordon cp - s:" + own + ".d/b; mkdir ~/more; cordon session allow s --write ~/more")
	s.run("touch ../more/rebuilt && cat " + own + " " + own + `.d/b "$TMPDIR/a"`).succeeds().prints("shared\ncopied\nprivate\n")
	r.cordon("cp", "s:"+own, "-").prints("shared\n")
	r.cordon("session", "stop", "s").succeeds().check(len(r.beginningWith(own)) == 0, "nothing left")
	r.noRunIsLeft()

	// What the user grants later is theirs, whoever made it.
	granted := r.nameInShared("/var/tmp")
	s.run("mkdir "+granted+"; echo kept | tee "+own+" >"+granted+"/a", r.asFlags()...).succeeds()
	r.host("cordon session allow s --write " + granted + " && cordon session stop s && cat " + granted + "/a; ! test -e " + own).prints("kept\n")

	s.run("echo again >"+own, r.asFlags()...).succeeds()
	server := s.info().Pid
	tree := append(descendantsOf(server), server)
	r.must(syscall.Kill(server, syscall.SIGKILL))
	r.awaitEndOf(tree)
	r.host("cat " + own).prints("again\n")
	// A process shows as ended while its other threads still hold the journal's lock.
	r.eventually(func() bool { return r.run("true").code == 0 && !r.exists(own) }, func() string { return own + " is left" })
}

func TestWorkspaceInASharedFolder(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	top := r.nameInShared("/tmp")
	r.write(top+"/beside", "hunter2\n")
	r.write(top+"/ws/a", "a\n")
	r.run("cd "+top+"/ws; cp a "+top+".own && mv "+top+".own b && cp /bin/cat . && ./cat b ../beside; touch ../new", "-w", top+"/ws").
		fails().prints("a\n")
	r.write(top+"/secret/hunter2", "")
	r.run("ls "+top+"/secret", "--hide", top+"/secret").fails().prints("")
	r.run("ls "+top+"/secret", "--read", top+"/secret").prints("hunter2\n")
	r.host("cd " + top + "; rm -r secret; find . -type f | sort").prints("./beside\n./ws/a\n./ws/b\n./ws/cat\n")
}

func TestToolPythonInSharedFolders(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	r.write("work.py", `import multiprocessing as mp, multiprocessing.shared_memory, tempfile
if __name__ == "__main__":
    with mp.get_context("forkserver").Pool(2) as pool, mp.Manager() as manager, tempfile.TemporaryFile() as unnamed:
        print(pool.map(abs, [-1, -2]), manager.list([3]), unnamed.write(b"four"), tempfile.gettempdir())
    memory = mp.shared_memory.SharedMemory(create=True, size=5)
    print(mp.shared_memory.SharedMemory(memory.name).size)
    memory.unlink()
`)
	r.run("env -u TMPDIR python3 work.py").succeeds().prints("[1, 2] [3] 4 /tmp\n5\n")
}
