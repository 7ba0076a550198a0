//go:build e2e

package e2e

import (
	"io"
	"strings"
	"syscall"
	"testing"
)

func TestCopyIntoAndOutOfASession(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.write("~/.ssh/id_rsa", "fake key")
		w.write("~/src/sub/f", "text\n")
		w.host("cd ~/src; mkdir empty; ln -s sub/f link; chmod +x sub/f")
		w.cordon("cp", w.path("~/src"), "s:/tmp").refuses("cordon run --session s")
		s.run("cd /tmp; mkdir d; echo made >d/f; chmod 4755 d/f; mkfifo d/fifo; ln -s ~/.ssh/id_rsa d/key; ln -s ~/.bashrc d/rc").succeeds()
		w.host("cordon cp ~/src s:/tmp; cordon cp ~/src s:new/in; echo piped | cordon cp - s:/tmp/a/b").succeeds()
		s.run("cat /tmp/src/link /tmp/a/b new/in/link; test -d /tmp/src/empty -a -d new/in/empty -a -x new/in/sub/f").
			succeeds().prints("text\npiped\ntext\n")

		w.cordon("cp", "s:/tmp/d", w.path("~/out")).exits(0).says("left out /tmp/d/fifo").says("left out /tmp/d/key")
		w.host("cd ~/out; ls -A; stat -c %a f; cordon cp s:/tmp/d/f -").prints("f\n755\nmade\n")
		w.cordon("cp", "s:/tmp/d/key", "-").exits(125).lacks("fake key")
		w.cordon("cp", "s:/tmp/d/fifo", "-").exits(125).says("neither a regular file")
		w.cordon("cp", "s:/proc/self/environ", "-").exits(125)

		file := w.path("~/src/sub/f")
		w.cordon("cp", file, "s:~/f").refuses("only a shell expands")
		w.cordon("cp", file, "s:.envrc").refuses("cannot write .envrc")
		w.cordon("cp", file, "s:"+w.path("~/src/g")).exits(125)
		w.cordon("cp", file, "s:/tmp/d/rc").succeeds()
		w.host("ls -A . ~/src; test ! -e ~/.bashrc").prints(".:\nnew\n\n" + w.home + "/src:\nempty\nlink\nsub\n")
		w.cordon("session", "allow", "s", "--write", w.path("~/src")).succeeds()
		w.host("cordon cp " + file + " s:" + w.path("~/src/g") + "; cat ~/src/g").prints("text\n")
		w.cordon("cp", "a", "b").refuses("exactly one")
	})
}

func TestCopyIsStagedAndUndone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("f", "old\n")
	w.write("~/src/f", "new\n")
	w.write("~/src/d/g", "more\n")
	w.namedSession("staged").run("true", "--stage").succeeds()
	w.host("cordon cp ~/src/. staged:; cordon cp staged:f -; cat f; cordon diff --stat").shows("new\nold\n").shows("d/g").lacks(".cordon-cp")
	w.host("cordon session stop staged; cordon discard")
	w.namedSession("undoable").run("true", "--undoable").succeeds()
	w.host("cordon cp ~/src/. undoable:; cat f d/g; cordon undo >&2; cat f; ls -A").prints("new\nmore\nold\nf\n")
}

func TestCopyThatIsKilledLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("f", "old\n")
	w.namedSession("s").run("true").succeeds()
	for _, end := range []func(*process){
		func(p *process) { w.must(p.Process.Signal(syscall.SIGKILL)) },
		func(*process) { w.cordon("session", "stop", "s").succeeds() },
	} {
		cmd := w.command("cordon", "cp", "-", "s:f")
		in, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		_, err = io.WriteString(in, strings.Repeat("x", 1<<20)) // more than a pipe holds, so the copy has begun
		w.must(err)
		end(p)
		w.must(in.Close())
		if o := p.wait(); o.code == 0 {
			t.Fatal("the copy succeeded")
		}
		w.eventually(func() bool { return w.host("ls -A; cat f").stdout == "f\nold\n" }, func() string { return w.host("ls -Al").stdout })
	}
}

func TestCopyThatCannotFinishLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("~/tool.conf", "old\n")
	w.write("large", strings.Repeat("x", 2<<20))
	s := w.namedSession("s")
	s.run("echo old >/tmp/f", "--tmp-size", "1M", "--write", w.path("~/tool.conf")).succeeds()
	w.cordon("cp", "large", "s:/tmp/f").exits(125).says("no space left")
	w.cordon("cp", "large", "s:"+w.path("~/tool.conf")).refuses("its folder is read-only")
	s.run("cat /tmp/f ~/tool.conf; ls -A /tmp").prints("old\nold\nf\n")
}

func TestCopyIntoAndOutOfAHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("private", "the user's\n")
	w.cordon("cp", "--home", "private", "a:").refuses("no home named a")
	w.inHome("a", "ln -s "+w.path("private")+" result.csv; echo 1 >real.csv; echo 2 >$SHARED_PATH/f").exits(0)
	w.cordon("cp", "--home", "a:result.csv", "-").refuses("leads out").lacks("the user's")
	w.host("cordon cp --home a:real.csv -; cordon cp --home a:/cordon/shared/f .; cat f").prints("1\n2\n")
	w.host("echo 3 | cordon cp --home - a:/cordon/home/result.csv; cat private").prints("the user's\n")
	w.inHome("a", "cat result.csv").exits(0).prints("3\n")
}

func TestHomeThatDoesNotShare(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("alone.json", `{"extends": "sealed", "shared": false}`)
	w.inHome("a", "echo 1 >$SHARED_PATH/f; cat /cordon/shared/f").exits(0).prints("1\n")
	w.inHome("b", `echo "[$SHARED_PATH]"; touch own; ls /cordon; cat /cordon/shared/f || mkdir /cordon/shared`, "-p", "alone.json").
		fails().prints("[]\nhome\n")
	w.cordon("profile", "show", "alone.json").succeeds().shows(`"shared": false`)
}
