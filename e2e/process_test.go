//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

// engines are the flags for a sandbox and for none. A command must feel the same under both.
var engines = [][]string{{"--engine", "namespaces"}, {"--yolo"}}

// printedFix returns the remedy that cordon printed.
func (o outcome) printedFix() string {
	o.t.Helper()
	o.says("cordon: fix: ")
	_, fix, _ := strings.Cut(o.stderr, "cordon: fix: ")
	fix, _, _ = strings.Cut(fix, "\n")
	return fix
}

func (w *world) writeProgram(name, text string) {
	w.t.Helper()
	// A process forked meanwhile would hold the file open for writing, and then it could not be executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	w.write(name, text)
	w.must(os.Chmod(w.path(name), 0o755))
}

// Nothing after -- is read as a flag or a subcommand. TestScripts also shows that a -c line is not read as a flag of
// the shell.
func TestArgumentsArriveByteForByte(t *testing.T) {
	asEach(t, func(w *world) {
		args := []string{"", " a ", "\xff\xfe", "two\nlines", "--", "--help", "-p", "a,b", "$HOME", "*", "'\"\\", "\x1b[2J"}
		for range 8 {
			args = append(args, strings.Repeat("x", 128<<10-1)) // the kernel's longest
		}
		w.write("allow.json", `{"defaultAction": "SCMP_ACT_ALLOW"}`)
		for _, flags := range []string{"run", "--", "--yolo --", "--seccomp allow.json --"} {
			got := w.cordon(append(append(strings.Fields(flags), "printf", `%s\0`), args...)...)
			if got.code != 0 || got.stdout != strings.Join(args, "\x00")+"\x00" {
				w.t.Errorf("cordon %s: exit %d, %d bytes: %s", flags, got.code, len(got.stdout), got.stderr)
			}
		}
		w.cordon("--env", "ODD=\xff\n=x", "--", "printenv", "ODD").succeeds().prints("\xff\n=x\n")
	})
}

func TestCommandInheritsMaskAndLimits(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("allow.json", `{"defaultAction": "SCMP_ACT_ALLOW"}`)
		const show = `sh -c 'umask; ulimit -Sn; id -u; id -g; exec grep -E "^Sig(Blk|Ign)" /proc/self/status'`
		const prepare = "umask 027; ulimit -Sn 321; "
		want := w.host(prepare + show).stdout
		for _, flags := range []string{"", "--yolo", "--seccomp allow.json"} {
			w.host(prepare + "cordon " + flags + " -- " + show).prints(want)
		}
	})
}

func TestStreamsAreLive(t *testing.T) {
	asEach(t, func(w *world) {
		cmd := w.sandbox(`while read -r line; do echo "out $line"; echo "err $line" >&2; done; echo end`)
		in, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		for _, line := range []string{"a", "b"} {
			_, err := io.WriteString(in, line+"\n")
			w.must(err)
			p.await("out " + line)
		}
		w.must(in.Close())
		p.wait().succeeds().prints("out a\nout b\nend\n").says("err a\nerr b\n")
		w.host("head -c 5000000 /dev/urandom >data; cat data | cordon -- cat | cmp - data")
		// Input that the command leaves is still there for the next reader.
		w.host(`printf 'a\nb\n' | { cordon run -c 'read x'; cat; }`).prints("b\n")
	})
}

func TestStreamsReopenOutsideTheWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/in", "input\n")
		for _, profile := range []string{"default", "read-only", "contained"} {
			w.host("cordon run -p " + profile +
				` -c 'cat /dev/stdin >/dev/stdout; echo err >/dev/stderr' <~/in >~/out 2>~/err`)
			w.host("cat ~/out ~/err").prints("input\nerr\n")
		}
		w.host(`cordon run -c 'echo piped >/dev/stdout' | cat`).prints("piped\n")
		// A stream that was given for reading does not reopen for writing.
		w.exec("sh", "-c", `cordon run -c 'echo x >>/dev/stdin' <~/in`).fails()
		w.host("cat ~/in").prints("input\n")
		w.host(`cordon run --write ~/in -c 'echo x >>/dev/stdin' <~/in; cat ~/in`).prints("input\nx\n")
	})
}

func TestBrokenPipeEndsTheCommandQuietly(t *testing.T) {
	asEach(t, func(w *world) {
		r, pipe, err := os.Pipe()
		w.must(err)
		cmd := w.command("cordon", "--", "yes")
		cmd.Stdout = pipe
		p := w.start(cmd)
		_, err = bufio.NewReader(r).ReadString('\n')
		w.must(err, pipe.Close(), r.Close())
		p.wait().exits(141).lacks("cordon")
		w.host("yes | cordon -- head -n 1").prints("y\n")
		w.host("cordon -- touch made <&- >&- 2>&-; test -e made")
	})
}

func TestExitStatusIsTheCommands(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flags := range engines {
			for _, code := range []int{0, 1, 124, 125, 127, 255} {
				w.inside(fmt.Sprint("exit ", code), flags...).exits(code).lacks("cordon")
			}
			for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGSEGV, syscall.SIGTERM, 40} {
				w.inside(fmt.Sprintf("ulimit -c 0; kill -%d $$", s), flags...).exits(128 + int(s)).lacks("cordon")
			}
			// An orphan that ends first is reaped, and its status is not taken for the command's.
			w.inside(`p=$(sh -c 'exit 9' & echo $!); while kill -0 $p 2>/dev/null; do sleep 0.01; done; exit 3`,
				flags...).exits(3)
		}
	})
}

func TestCommandThatCannotRunIsExplained(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("plain", "#!/bin/sh\necho ran\n")
		w.mkdir("folder")
		w.writeProgram("orphan", "#!/no/such/shell\n")
		w.writeProgram("foreign", "\x7fELF\x00\x00\x00")
		w.write("allow.json", `{"defaultAction": "SCMP_ACT_ALLOW"}`)
		for _, flags := range []string{"--", "--yolo --", "--seccomp allow.json --"} {
			for _, c := range []struct {
				name       string
				code       int
				cause, fix string
			}{
				{"no-such-command", 127, "command not found", "PATH"},
				{"./plain/below", 127, "command not found", "PATH"},
				{"", 127, "command not found", "PATH"},
				{"echo a | wc", 127, "command not found", "cordon run -c 'echo a | wc'"},
				{"./orphan", 127, "interpreter was not found", "#! line"},
				{"./plain", 126, "permission denied", "chmod +x"},
				{"./folder", 126, "permission denied", "is a file"},
				{"./foreign", 126, "not a program for this machine", "build it"},
			} {
				got := w.cordon(append(strings.Fields(flags), c.name)...).exits(c.code).says(c.cause).prints("")
				got.check(strings.Contains(got.printedFix(), c.fix), "a fix with "+c.fix)
			}
		}
		w.host("chmod +x plain; cordon -- ./plain").prints("ran\n")
	})
}

func TestCommandOutOfSightNamesItsFlag(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeProgram("~/tools/tool", "#!/bin/sh\necho ran\n")
		w.host("cordon -- ../tools/tool; PATH=$PATH:$HOME/tools cordon -- tool").prints("ran\nran\n")
		// A link in the workspace may be an earlier command's, so it shows nothing.
		w.linkTo("../tools/tool", "link")
		fix := w.cordon("--", "./link").exits(127).says("out of sight").printedFix()
		w.host("cordon " + fix + " -- ./link").prints("ran\n")
	})
}

func TestScriptWithoutInterpreterLineRunsInTheShell(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeProgram("tools/script", `printf '%s,' "$@"`)
		w.write("shadow/script", "not executable, so the search goes on")
		w.cordon("--", "tools/script", "a b", "").succeeds().prints("a b,,")
		w.host("PATH=$PWD/shadow:$PWD/tools:$PATH cordon -- script -x").prints("-x,")
	})
}
