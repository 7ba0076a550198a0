//go:build e2e

package e2e

import (
	"os"
	"testing"
)

func TestSingleWritableFileIsSavedByRename(t *testing.T) {
	const python = `python3 -c 'import os, sys, tempfile; f = sys.argv[1]; d = os.path.dirname(f); `
	asEach(t, func(w *world) {
		tmp, err := os.MkdirTemp("/tmp", "cordon-e2e-")
		w.must(err, os.Chown(tmp, w.uid, w.uid))
		w.t.Cleanup(func() { w.must(os.RemoveAll(tmp)) })
		w.inside("true").succeeds() // which makes the state folder
		for _, folder := range []string{w.home, tmp} {
			file := folder + "/tool.conf"
			for _, script := range []string{
				`sed -i s/1000/2/ $F`,
				`perl -i -pe s/1000/2/ $F`,
				`git config --file $F a.b 2`,
				python + `fd, t = tempfile.mkstemp(dir=d); os.close(fd); open(t, "w").write("[a]\n\tb = 2\n"); os.replace(t, f)' $F`,
				// This one's buffer is flushed after the rename.
				python + `t = tempfile.NamedTemporaryFile("w", dir=d, delete=False); t.write("[a]\n\tb = 2"); os.replace(t.name, f); t.close()' $F
				echo >>$F`,
			} {
				w.write(file, "[a]\n\tb = 1000\n")
				view := "stat -c '%a %u %i' " + file + "; ls -A " + folder
				before := w.host(view).stdout
				w.inside("set -e; F="+file+"; "+script+"; cat $F", "--write", file).succeeds().prints("[a]\n\tb = 2\n")
				w.host("cat " + file + "; " + view).prints("[a]\n\tb = 2\n" + before)
			}
			w.inside("sed -i s/2/3/ "+file, "--read", file).fails()
			w.host("cat " + file).shows("2")
		}
	})
}

func TestNothingBesideASingleWritableFileSeemsSaved(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/other.conf")
		w.write("~/tool.conf", "1\n")
		w.write("~/other.conf", "1\n")
		grant := []string{"--write", w.home + "/tool.conf"}
		for _, script := range []string{
			"echo x >~/notes.txt", "cp ~/tool.conf ~/copy", "sed -i s/1/2/ ~/other.conf", "sed -i.bak s/1/2/ ~/tool.conf",
		} {
			w.inside(script, grant...).fails().says("cordon: refused to write").says("cordon: fix: ").lacks("--write " + w.home + "\n")
			w.host("cat ~/tool.conf ~/other.conf; ls ~").prints("1\n1\nother.conf\ntool.conf\nws\n")
		}
		const kept = "echo x >$(mktemp ~/keptXXXX)"
		w.inside(kept, grant...).refuses("did not save " + w.home + "/kept").says("fix: use a subfolder")
		w.inside(kept+"; exit 3", grant...).exits(3).says("did not save")
		w.inside(`python3 -c 'import os, tempfile; tempfile.NamedTemporaryFile(dir=os.environ["HOME"]).close()'`, grant...).succeeds()
		w.inside("for i in $(seq 40); do mktemp ~/keptXXXX || exit; done", grant...).fails().says("and 31 more")
		w.host("ls ~").lacks("kept")

		w.inside(kept+"; echo x >~/notes.txt; sed -i s/1/2/ ~/other.conf", "--write", w.home).succeeds()
		w.host("cat ~/kept* ~/notes.txt ~/other.conf").prints("x\nx\n2\n")
	})
}

func TestGitConfigSavesAGrantedFileInThePrivateHome(t *testing.T) {
	asEach(t, func(w *world) {
		const set = "git config --global user.name Other"
		w.inside(set).fails()
		w.inside(set, "--write", "~/.gitconfig").succeeds()
		w.host("git config user.name").prints("Other\n")
		w.inside("echo x >~/.other", "--write", "~/.gitconfig").fails()
	})
}
