//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMCPFileTools(t *testing.T) {
	asEach(t, func(w *world) {
		a := w.agent(mcpRetrying)
		a.write("src/deep/a b.go", "one\ntwo\ntwo\n").exits(0)
		a.run("cat 'src/deep/a b.go'; ln -s src link; mkfifo pipe; printf 'two\\0' >bin; mkdir node_modules; echo two >node_modules/x").exits(0).shows("one\ntwo")
		a.call("read_file", toolArgs{"path": "link/deep/a b.go", "line": 2, "lines": 1}).
			prints("two\n[cordon: lines 2 to 2 of 3; for more, call read_file with line 3]")
		a.edit("src/deep/a b.go", "two", "2").exits(1).shows("occurs 2 times")
		a.edit("src/deep/a b.go", "three", "3").exits(1).shows("does not occur")
		a.call("search_files", toolArgs{"pattern": "(?i)TWO"}).prints("src/deep/a b.go:2:two\nsrc/deep/a b.go:3:two\n")
		a.call("search_files", toolArgs{"pattern": "two", "path": "node_modules/x"}).prints("node_modules/x:1:two\n")
		a.call("search_files", toolArgs{"pattern": "two", "glob": "*.c"}).prints("[cordon: nothing found]\n")
		a.call("edit_file", toolArgs{"path": "src/deep/a b.go", "old": "two", "new": "2", "all": true}).
			prints("Replaced 2.")
		a.hostHas("src/deep/a b.go", "one\n2\n2\n")
		a.call("list_files", nil).prints("bin\nlink@\nnode_modules/\npipe\nsrc/\n")
		a.call("list_files", toolArgs{"glob": "*.go"}).prints("src/deep/a b.go\n")

		w.write("dos", "\ufeffa\r\nb\xe9\r\nc\r\nd\r\n")
		w.must(os.Chmod(w.path("dos"), 0o755))
		a.edit("dos", "c\nd", "x\ny").exits(0)
		a.hostHas("dos", "\ufeffa\r\nb\xe9\r\nx\r\ny\r\n")
		w.host("test -x dos")
		a.call("search_files", toolArgs{"pattern": "^a$"}).prints("dos:1:a\n")

		for path, want := range map[string]string{
			"pipe": "neither a regular file", "bin": "not text", "src": "list_files", "absent": "no such file",
			"": "empty", "~/x": "only a shell", strings.Repeat("a/", 3000): "4,096",
		} {
			a.read(path).exits(1).shows(want)
		}
		a.call("search_files", toolArgs{"pattern": "(a"}).exits(1).shows("RE2")
		a.call("list_files", toolArgs{"glob": strings.Repeat("{a,b}", 40)}).exits(1).shows("glob is not valid")

		w.write("shared", "0 1 2 3 4 5 6 7")
		var edits sync.WaitGroup
		for i := range 8 {
			edits.Go(func() { a.edit("shared", fmt.Sprint(i), "x") })
		}
		edits.Wait()
		a.hostHas("shared", "x x x x x x x x")
	})
}

func TestMCPFileToolsAreBounded(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("seq 100000 >lines; truncate -s 1T huge; mkdir many; (cd many; seq 1001 | xargs touch); mkdir -p " +
			strings.Repeat("d/", 40))
		w.write("wide", "<"+strings.Repeat("é", 1<<20)+">")
		a := w.agent(mcpAsking)
		a.read("lines").shows("\n12773\n[cordon: lines 1 to 12773 of 100000; for more, call read_file with line 12774]")
		a.call("read_file", toolArgs{"path": "lines", "line": 100001}).exits(1).shows("the file has 100000")
		a.read("wide").shows("<é").shows("é[cordon: 2031620 bytes left out]é").shows("é>")
		a.read("huge").exits(1).shows("larger than 8 MiB").shows("Call run")
		a.write("big", strings.Repeat("a", 8<<20+1)).exits(1).shows("larger than 8 MiB")
		a.call("edit_file", toolArgs{"path": "wide", "old": "é", "new": strings.Repeat("a", 10000), "all": true}).
			exits(1).shows("larger than 8 MiB")
		a.call("list_files", toolArgs{"path": "many"}).shows("limit of 1,000 names")
		a.call("list_files", toolArgs{"path": "d", "glob": "x"}).shows("more than 32 deep")
		a.call("search_files", toolArgs{"pattern": "^[0-9]"}).shows("lines:200:200\n").
			lacks(":201:").shows("limit of 200 matches").shows("1 files or folders were skipped")
		a.call("search_files", toolArgs{"pattern": "é>", "path": "wide"}).shows("wide:1:<é").shows("bytes left out")
	})
}

func TestMCPFileToolsOnAFullDisk(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/all.json", `{"filesystem": {"fileTools": "sandbox"}}`)
		a := w.agent(mcpAsking, "-p", w.home+"/all.json", "--tmp-size", "1MiB")
		a.write("/tmp/notes", "first\nlast\n").exits(0)
		a.edit("/tmp/notes", "first", strings.Repeat("a", 2<<20)).exits(1).shows("no space left")
		a.read("/tmp/notes").prints("first\nlast\n")
		a.edit("/tmp/notes", "first", strings.Repeat("a", 1<<19)).exits(0)
		a.write("/tmp/notes", "short").exits(0)
		a.read("/tmp/notes").prints("short")
	})
}

func TestMCPFileToolsKeepToGrantedFolders(t *testing.T) {
	asEach(t, func(w *world) {
		w.seeAll()
		secret := w.dir + "/secret"
		w.write(secret, "classified\n")
		w.write("~/.ssh/id", "classified\n")
		w.host("git init -q; ln -s ../../secret link; ln -s ../.. up; ln -s ../../new dangling")
		for _, flags := range [][]string{nil, {"--yolo"}} {
			a := w.agent(mcpRetrying, flags...)
			a.run("cat /etc/passwd ../../secret").exits(0).shows("root:").shows("classified")
			for _, path := range []string{
				"/etc/passwd", "../../secret", "link", "up/secret",
				"../.ssh/id", "/proc/self/environ", "/proc/self/root" + secret,
			} {
				for _, refusal := range []outcome{
					a.read(path), a.write(path, "x"), a.edit(path, "classified", "x"),
					a.call("search_files", toolArgs{"path": path, "pattern": "."}),
				} {
					refusal.exits(1).shows("outside the folders granted").lacks("classified\n").lacks("root:")
				}
			}
			a.write("dangling", "x").exits(1)
			a.call("list_files", toolArgs{"path": "up"}).exits(1).lacks("secret")
			a.call("search_files", toolArgs{"pattern": "classified"}).prints("[cordon: nothing found]\n")
			a.hostHas(secret, "classified\n")
			a.hostLacks(w.dir + "/new")

			granted := w.agent(mcpAsking, append(flags, "--write", secret)...)
			granted.read("../../secret").prints("classified\n")
			granted.read("link").prints("classified\n")
			granted.edit("link", "classified", "classified").exits(0)
		}
		reader := w.agent(mcpAsking, "--read", secret)
		reader.read("link").prints("classified\n")
		reader.write("link", "x").exits(1)
		w.write("~/p.json", `{"extends": "workspace-write", "filesystem": {"fileTools": "sandbox", "unlisted": "read"}}`)
		a := w.agent(mcpAsking, "-p", w.path("~/p.json"))
		a.read("/etc/passwd").shows("root:")
		a.read("../../secret").prints("classified\n")
		a.read("../.ssh/id").exits(1).lacks("classified").lacks("request_access")
		a.write(".git/hooks/pre-commit", "x").exits(1).shows("git read-only").lacks("request_access")
		a.hostLacks(".git/hooks/pre-commit")
	})
}

func TestMCPFileToolsAgainstASwappedWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("f", "inside\n")
		w.write("~/outside/f", "classified\n")
		a := w.agent(mcpAsking, "--yolo")
		a.run("cd ..; mv ws moved; ln -s outside ws").exits(0)
		a.read("f").exits(1).lacks("classified")
		a.run("true") // a session plans again before a command
		a.read("f").exits(1).lacks("classified")
		w.must(os.Remove(w.ws), os.Rename(w.path("~/moved"), w.ws))
		a.read("f").prints("inside\n")
	})
}

func TestMCPFileToolsAgainstALinkSwap(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/outside/f", "classified\n")
		w.write("d/f", "inside\n")
		w.host("ln -s ../outside spare")
		for _, flags := range [][]string{nil, {"--yolo"}} {
			a := w.agent(mcpAsking, flags...)
			stop := make(chan struct{})
			var swapper sync.WaitGroup
			swapper.Go(func() {
				for {
					select {
					case <-stop:
						return
					default:
						_ = unix.Renameat2(unix.AT_FDCWD, w.path("d"), unix.AT_FDCWD, w.path("spare"), unix.RENAME_EXCHANGE) // the counts below show that it works
					}
				}
			})
			func() {
				defer swapper.Wait()
				defer close(stop)
				// It goes on until it has seen the name lead both ways, many times.
				var seen [2]int
				w.eventually(func() bool {
					seen[a.read("d/f").lacks("classified").code]++
					a.call("search_files", toolArgs{"pattern": "class"}).lacks("classified")
					a.write("d/new", "x")
					return min(seen[0], seen[1]) >= 15
				}, func() string { return fmt.Sprint("reads and refusals: ", seen) })
			}()
			a.hostLacks("~/outside/new")
		}
	})
}
